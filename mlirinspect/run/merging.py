"""Adds a diagnosis to the blockers that a run already has, without losing any finished work."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from mlirinspect.records.blocker import ROLES, Blocker, ReproFile
from mlirinspect.records.findings import NewBlocker, NewFile
from mlirinspect.run.format import REPROS

_OF_REPLAY = "filecheck"
"""No diagnosis writes the file of this role, so it passes from an old blocker to the new one."""


def merge_blockers(
    stored: Sequence[Blocker], found: Sequence[NewBlocker], *, found_all: bool
) -> tuple[tuple[Blocker, ...], dict[str, bytes]]:
    """Return the blockers to keep, and by path the content of the new ones' files.

    A stored blocker gives way to a new one of the same cause only if that is finished and has
    every kind of file that the stored one has. So `pin` keeps the scripts that `reduce` wrote, and
    a `reduce` that runs out of time keeps the smaller repros of the one before.
    """
    unmatched, merged, contents = list(stored), [], dict[str, bytes]()
    for number, new in enumerate(found, 1):
        old = next((each for each in unmatched if each.cause == new.blocker.cause), None)
        if old:
            unmatched.remove(old)
        if old and not _supersedes(new, old):
            merged.append(old)
            continue
        kept = tuple(each for each in old.files if each.role == _OF_REPLAY) if old else ()
        blocker, added = with_files(
            replace(new.blocker, files=kept), new.files, _folder_of(new, number)
        )
        contents |= added
        if old and old.reasons is not None and blocker.reasons is None:
            blocker = replace(blocker, reasons=old.reasons, made_by=old.made_by)
        merged.append(blocker)
    if not found_all:
        merged += (old for old in unmatched if not any(f.path in contents for f in old.files))
    return tuple(merged), contents


def with_files(
    blocker: Blocker, new: Sequence[NewFile], folder: str = ""
) -> tuple[Blocker, dict[str, bytes]]:
    """List new files in the place of those of their roles, and return their contents by path.

    Unless another folder is named, they go beside the blocker's repro.
    """
    folder = folder or str(PurePosixPath(blocker.repro or "").parent)
    files = {each.role: each for each in blocker.files} | {
        f.role: ReproFile(f.role, f"{folder}/{f.name}", f.command, f.private, digest_of(f.content))
        for f in new
    }
    in_order = tuple(sorted(files.values(), key=lambda each: ROLES.index(each.role)))
    return replace(blocker, files=in_order), {f"{folder}/{each.name}": each.content for each in new}


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _supersedes(new: NewBlocker, old: Blocker) -> bool:
    if replayed := {file.role for file in old.files} - {"draft", _OF_REPLAY}:
        return new.is_finished and replayed <= {file.role for file in new.files}
    return bool(new.files) or not old.files


def _folder_of(new: NewBlocker, number: int) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", new.folder or new.blocker.op)[:100]
    return f"{REPROS}/{number:02}-{name}" + ".private" * any(file.private for file in new.files)
