"""Keeps out of a page what should not go into a public issue."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path

from mlirinspect.ir.weights import elide_weights
from mlirinspect.records.origin import Frame, Origin, public_path
from mlirinspect.records.workaround import Place
from mlirinspect.run import Run

LEFT_OUT = "[source left out]"
_USUAL_ROOTS = ("home", "Users", "tmp", "private", "var", "opt", "usr", "mnt", "scratch", "data")
_SHORTEST_TELLING_LINE = 12


def without_local_paths(text: str) -> str:
    """Shorten the absolute paths in any text, code included.

    Only a known top-level folder starts one, as `a /b/c` divides and `/encoder/Add` is ONNX's.
    """
    if "/" in text:
        text = _posix_path().sub(lambda path: public_path(path[0]), text)
    if ":\\" in text:
        text = re.sub(r"""\b[A-Z]:\\[^"'\n:]+""", lambda path: public_path(path[0]), text)
    return text


@cache
def _posix_path() -> re.Pattern[str]:
    roots = set(_USUAL_ROOTS)
    with contextlib.suppress(OSError):
        roots.update(folder.name for folder in Path("/").iterdir())
    root = "|".join(map(re.escape, sorted(roots)))
    # The slash comes first because the search for a literal is fast. In quotes, spaces count.
    quoted = rf"""(?<="/)(?:{root})/[^"\n]+(?=")"""
    bare = rf"""(?<![\w.<)\]}}]/)(?:{root})/[^\s"'`:;,()<>]+"""
    return re.compile(f"/(?:{quoted}|{bare})")


class Censor:
    """A censor takes absolute paths, weights and the given lines of Python out of a text."""

    def __init__(self, lines: Iterable[str] = ()) -> None:
        telling = {line for line in lines if len(line) >= _SHORTEST_TELLING_LINE}
        self._lines = sorted(telling, key=len, reverse=True)

    @classmethod
    def of(cls, *runs: Run) -> "Censor":
        """Make the censor of some runs. It knows the lines of source that messages quote."""
        if all(run.shows_source for run in runs):
            return cls()
        quoted = (each for run in runs for each in _quoted_lines(run))
        return cls(
            each.source for each in quoted if not (each.file or "").endswith((".mlir", ".mlirbc"))
        )

    def __call__(self, text: str) -> str:
        # A run's texts are elided already. A sweep's errors and its baseline's blockers are not.
        return self.keeping_constants(elide_weights(text))

    def keeping_constants(self, text: str) -> str:
        """Censor a repro, whose constants are stand-ins that it needs in order to fail."""
        for line in self._lines:
            text = text.replace(line, LEFT_OUT)
        return without_local_paths(text)


def _quoted_lines(run: Run) -> Iterator[Frame | Origin | Place]:
    for failure in filter(None, (run.failure, *(each.failure for each in run.blockers))):
        yield from failure.frames
    for origin in chain(run.origins, *(each.origins for each in run.blockers)):
        yield origin
        yield from origin.callers
    if run.fix:
        yield from (place for each in run.fix.workarounds for place in each.places)
        yield from (place for each in run.fix.unfixed for place in each.places)
