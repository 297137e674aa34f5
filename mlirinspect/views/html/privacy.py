"""Keeps out of a page what should not go into a public issue."""

import contextlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from mlirinspect.records.origin import public_path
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
    """Takes absolute paths out of a text, and the given lines of Python."""

    def __init__(self, lines: Iterable[str] = ()) -> None:
        telling = {line for line in lines if len(line) >= _SHORTEST_TELLING_LINE}
        self._lines = sorted(telling, key=len, reverse=True)

    @classmethod
    def of(cls, *runs: Run) -> "Censor":
        """Messages and drafts of issues quote the source, so it is not enough to skip the files."""
        if all(run.shows_source for run in runs):
            return cls()
        frames = [frame for run in runs if run.failure for frame in run.failure.frames]
        origins = [origin for run in runs for origin in run.origins]
        frames += {frame for origin in origins for frame in origin.callers}
        quoted = [(frame.file, frame.source) for frame in frames]
        quoted += [(origin.file or "", origin.source) for origin in origins]
        return cls(line for file, line in quoted if not file.endswith((".mlir", ".mlirbc")))

    def __call__(self, text: str) -> str:
        for line in self._lines:
            text = text.replace(line, LEFT_OUT)
        return without_local_paths(text)
