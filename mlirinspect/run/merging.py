"""Adds a diagnosis to the blockers that a run already has, without losing any finished work."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace

from mlirinspect.records.blocker import ROLES, Blocker, ReproFile
from mlirinspect.records.findings import NewBlocker
from mlirinspect.run.format import REPROS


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
        folder = _folder_of(new, number)
        contents |= {f"{folder}/{each.name}": each.content for each in new.files}
        files = (
            ReproFile(f.role, f"{folder}/{f.name}", f.command, f.private, digest_of(f.content))
            for f in sorted(new.files, key=lambda each: ROLES.index(each.role))
        )
        blocker = replace(new.blocker, files=tuple(files))
        if old and old.reasons is not None and blocker.reasons is None:
            blocker = replace(blocker, reasons=old.reasons, made_by=old.made_by)
        merged.append(blocker)
    if not found_all:
        merged += (old for old in unmatched if not any(f.path in contents for f in old.files))
    return tuple(merged), contents


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _supersedes(new: NewBlocker, old: Blocker) -> bool:
    if replayed := {file.role for file in old.files} - {"draft"}:
        return new.is_finished and replayed <= {file.role for file in new.files}
    return bool(new.files) or not old.files


def _folder_of(new: NewBlocker, number: int) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", new.folder or new.blocker.op)[:100]
    return f"{REPROS}/{number:02}-{name}" + ".private" * any(file.private for file in new.files)
