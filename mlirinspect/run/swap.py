"""Changes several files of a folder as one.

The new files are prepared in a folder aside. Renaming that to `INCOMING` is the moment of the
change: readers look there first, and whoever holds the lock next moves in what is still there.
"""

import contextlib
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from mlirinspect.run.files import numbered
from mlirinspect.run.format import INCOMING

_OBSOLETE = ".obsolete"


def swap_in(prepared: Path, folder: Path, own: Collection[str], obsolete: Iterable[str]) -> None:
    """`own` names the files that may be replaced. Any other that is in the way is renamed."""
    for name in _files_in(prepared):
        if name not in own and (theirs := folder / name).exists():
            kept = numbered(theirs.with_stem(f"{theirs.stem}.yours"), theirs.suffix)
            theirs.rename(next(each for each in kept if not each.exists()))
    gone = (name for name in obsolete if not (prepared / name).exists())
    (prepared / _OBSOLETE).write_text("\n".join(gone), "utf-8")
    prepared.rename(folder / INCOMING)
    complete_swap(folder)


def complete_swap(folder: Path) -> None:
    """Move the incoming files into place. This is safe to repeat, wherever it stopped."""
    incoming = folder / INCOMING
    if not incoming.exists():
        return
    if (obsolete := incoming / _OBSOLETE).exists():
        for name in obsolete.read_text("utf-8").splitlines():
            _remove(folder / name, folder)
        obsolete.unlink()
    for name in _files_in(incoming):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (incoming / name).replace(folder / name)
    shutil.rmtree(incoming)


def _files_in(folder: Path) -> list[str]:
    return [each.relative_to(folder).as_posix() for each in folder.rglob("*") if each.is_file()]


def _remove(file: Path, folder: Path) -> None:
    """Folders that are left empty go too. Runs get passed around, so a name may lead outside."""
    if file.parent.resolve().is_relative_to(folder.resolve()):
        file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            while (file := file.parent) != folder:
                file.rmdir()
