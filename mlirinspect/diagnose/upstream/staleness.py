"""Tells whether a checkout is the source of the compiler that gave the reasons.

Neither a wheel nor a build records its commit. A wheel's version is the day on which it was built.
A build is taken to be the checkout's if it lies inside it or CMake's cache says so, and to be
current unless a source file is newer.
"""

import re
from datetime import date, datetime
from pathlib import Path

from mlirinspect.diagnose.upstream.checkout import Checkout

_LINES_ARE_THE_CHECKOUTS = "The lines are the checkout's, and its patterns may have changed."


def why_it_may_differ(checkout: Checkout, version: str | None, program: Path | None) -> str | None:
    """`version` is torch-mlir's if the compiler is its package, and `program` its binary."""
    if program and _was_built_from(checkout.root, program.resolve()):
        built = program.stat().st_mtime
        sources = (each.path for each in checkout.cpp_files if each.text)
        newer = (each for each in sources if (checkout.root / each).stat().st_mtime > built)
        if changed := next(newer, None):
            return f"The checkout does not match the compiler: {changed} changed after the build."
        return None
    if (built_on := _day_of(version)) and (head := checkout.history.head):
        if 0 <= (built_on - head.day).days <= 1:
            return None
        return (
            f"The checkout does not match the compiler: it is of {head.day}, and the wheel "
            f"of {built_on}. {_LINES_ARE_THE_CHECKOUTS}"
        )
    return (
        f"Nothing shows that the compiler was built from the checkout. {_LINES_ARE_THE_CHECKOUTS}"
    )


def _was_built_from(root: Path, program: Path) -> bool:
    """Tell whether the program was built from the checkout at `root`.

    One in a virtual environment inside the checkout does not count, as it may be any wheel.
    """
    for cache in (each / "CMakeCache.txt" for each in program.parents):
        if cache.is_file():
            folders = re.findall(r"(?m)_SOURCE_DIR:\w+=(.+)", cache.read_text(errors="replace"))
            return any(Path(each).resolve() == root for each in folders)
    return program.is_relative_to(root) and "site-packages" not in program.parts


def _day_of(version: str | None) -> date | None:
    try:
        return datetime.strptime((version or "").partition(".")[0], "%Y%m%d").date()
    except ValueError:
        return None
