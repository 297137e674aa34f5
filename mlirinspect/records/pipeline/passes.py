"""MLIR's textual pass pipelines, read into single passes and written back."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from mlirinspect.errors import InputError

DECOMPOSING_PASS = "torch-decompose-complex-ops"
CONSTANTS_FIT = "mlirinspect-verify-constants-fit"
DROP_UNPARSABLE = "mlirinspect-drop-unparsable-attributes"
OWN_PASSES = CONSTANTS_FIT, "mlirinspect-narrow-resources", DROP_UNPARSABLE
"""These passes are written in Python, in `toolchain/own_passes/`. No program has them."""

_PHASE = "iree-compile-to-"
_ROOT = "builtin.module"
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[\w=.-]+|.""", re.DOTALL)
_ELEMENT = re.compile(r"([\w.-]+)\s*(?:\((.*)\)|\{(.*)\})?", re.DOTALL)
_MAX_NESTING = 50


@dataclass(frozen=True)
class Pass:
    """One pass, or a named pipeline that the toolchain has yet to expand."""

    name: str
    options: tuple[str, ...] = ()
    """Each option is written as `key=value`, or as a bare `key`."""
    anchors: tuple[str, ...] = ()
    """The pass is nested under these ops, outermost first. The module itself is left out."""
    stage: str = ""
    leaves: tuple[str, ...] = ()
    """The last pass of a stage carries that stage's `leaves`, which must hold once it has run."""

    @property
    def text(self) -> str:
        """Spell the pass as MLIR does, as in `func.func(canonicalize{top-down=false})`."""
        return _nest([self], 0)

    @property
    def is_own(self) -> bool:
        return self.name in OWN_PASSES

    @property
    def phase(self) -> str:
        """Name the phase of a compiler's driver that this stands for. A true pass has none.

        A phase is hundreds of passes that cannot be parted or left out. Its options are the
        driver's flags. The IR between two phases is only for reading, so experiments edit what
        enters the first, and a failure names the pass inside.
        """
        return self.name.removeprefix(_PHASE) if self.name.startswith(_PHASE) else ""

    def with_option(self, key: str, value: str) -> "Pass":
        others = (option for option in self.options if option.partition("=")[0] != key)
        return replace(self, options=(*others, f"{key}={value}"))

    def with_listed(self, key: str, values: Iterable[str]) -> "Pass":
        """Add values to an option that is a list, unless it has them."""
        options = dict(each.partition("=")[::2] for each in self.options)
        listed = set(options.get(key, "").strip("{}").split(",")) - {""}
        if listed >= (wanted := set(values)):
            return self
        return self.with_option(key, f"{{{','.join(sorted(listed | wanted))}}}")


def parse_passes(text: str) -> tuple[Pass, ...]:
    """Read a pipeline, with or without `builtin.module(...)` or `any(...)` around it."""
    elements = _split(text, ",")
    whole = _ELEMENT.fullmatch(elements[0]) if len(elements) == 1 else None
    if whole and whole[1] in (_ROOT, "any") and whole[2] is not None:
        text = whole[2]
    return tuple(_flatten(text, ()))


def pipeline_text(passes: Iterable[Pass]) -> str:
    """Write passes as one pipeline that any `mlir-opt` takes."""
    return f"{_ROOT}({_nest(passes, 0)})"


def _flatten(text: str, anchors: tuple[str, ...]) -> Iterator[Pass]:
    for element in _split(text, ","):
        match = _ELEMENT.fullmatch(element)
        if not match or len(anchors) > _MAX_NESTING:
            raise _malformed(element, "it is neither a pass nor a nested pipeline")
        name, nested, options = match.groups()
        if nested is None:
            yield Pass(name, tuple(_split(options or "", " \t\r\n")), anchors)
        else:
            yield from _flatten(nested, (*anchors, name))


def _split(text: str, separators: str) -> list[str]:
    """Split where no bracket or quote is open."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in "({") - (token in ")}")
        if depth < 0:
            break
        if depth == 0 and token in separators:
            parts.append("")
        else:
            parts[-1] += token
    if depth:
        raise _malformed(text, "its brackets do not match")
    return [part.strip() for part in parts if part.strip()]


def _nest(passes: Iterable[Pass], depth: int) -> str:
    parts = []
    for anchor, group in groupby(passes, lambda each: each.anchors[depth : depth + 1]):
        if anchor:
            parts.append(f"{anchor[0]}({_nest(group, depth + 1)})")
        else:
            parts += [
                f"{each.name}{{{' '.join(each.options)}}}" if each.options else each.name
                for each in group
            ]
    return ",".join(parts)


def _malformed(text: str, why: str) -> InputError:
    return InputError(
        f"cannot read the pass pipeline '{text[:200]}': {why}",
        "Write it as in 'builtin.module(func.func(canonicalize{top-down=false}),cse)'.",
    )
