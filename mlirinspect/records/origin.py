"""Where an op came from, and the label in its location that leads back there."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

LABEL = re.compile(r'"origin:(\d+)"')
_LITERALS = ("torch.vtensor.literal", "torch.tensor.literal", "util.global")
_PACKAGE_ROOT = re.compile(r".*/(?:site|dist)-packages/")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


@dataclass(frozen=True)
class Frame:
    """A line of Python, or of an IR file."""

    file: str
    line: int
    source: str = ""


@dataclass(frozen=True)
class Origin:
    """An op of step 0. `module` is empty for the model's own forward, and None if unknown."""

    id: int
    op: str
    file: str | None = None
    line: int | None = None
    module: str | None = None
    source: str = ""
    operator: str | None = None
    """If the op is a `torch.operator`, this is the operator inside it."""
    callers: tuple[Frame, ...] = ()
    """The callers are the frames above `file` and `line`, innermost first."""
    decompositions: tuple[str, ...] = ()
    """The decompositions of these PyTorch ops made the op.

    The one that the model called is first.
    """
    parameters: tuple[str, ...] = ()
    """A model's function names each argument here, and a Python scalar as in `use_cache=False`."""

    is_weight: bool = False
    """This is set for a model's own tensors. In IR that came as IR, it never is."""

    @property
    def title(self) -> str:
        return f'{self.op} "{self.operator}"' if self.operator else self.op

    @property
    def position(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "unknown line"


@dataclass(frozen=True)
class Provenance:
    origins: tuple[Origin, ...] = ()
    """An origin's id is its index here."""
    files: dict[str, str] = field(default_factory=dict)
    """The text of the model's Python files is kept under the names that origins use."""


def with_literals_as_weights(provenance: Provenance) -> Provenance:
    """Each tensor constant of a PyTorch model is a weight.

    An export cannot tell a tensor that `forward` spells out from one that it makes of other data.
    """
    origins = (
        replace(each, is_weight=True) if each.op in _LITERALS else each
        for each in provenance.origins
    )
    return replace(provenance, origins=tuple(origins))


def label(origin_id: int) -> str:
    """Make the location that marks an op, and whatever passes turn it into, as this origin's."""
    return f"origin:{origin_id}"


def ids_in(location: str) -> tuple[int, ...]:
    return tuple(dict.fromkeys(map(int, LABEL.findall(location))))


def public_path(path: str) -> str:
    """Shorten a path until it says nothing about the user's machine."""
    path = _PACKAGE_ROOT.sub("", path.replace("\\", "/"))
    if not _ABSOLUTE.match(path):
        return path
    return _seen_from(os.getcwd(), path)  # noqa: PTH109


@lru_cache
def _seen_from(folder: str, path: str) -> str:
    here = Path(folder)
    if here != Path(here.anchor) and PurePosixPath(path).is_relative_to(here.as_posix()):
        return str(PurePosixPath(path).relative_to(here.as_posix()))
    return PurePosixPath(path).name


def with_public_paths(text: str) -> str:
    """Apply `public_path` to each absolute path in a message."""
    return re.sub(
        r"""(?<=")(?:/|[A-Za-z]:\\)[^"\n]+(?=")|(?<![\w/.:<}])/(?:[\w.+@-]+/)+[\w.+@-]+""",
        lambda path: public_path(path[0]),
        text,
    )
