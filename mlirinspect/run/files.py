"""How runs and sweeps name and lock their folders."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import filelock
import msgspec

from mlirinspect.errors import InputError
from mlirinspect.run.format import BYTECODE_MAGIC, LOCK

DEFAULT_FOLDER = Path("reports")
_LONGEST_NAME = 120
_CHOOSE_ANOTHER = "Choose a new or empty folder with -o."


def folder_name(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", name).strip("-.")[-_LONGEST_NAME:] or "run"


def numbered(wanted: Path, suffix: str = "") -> Iterator[Path]:
    """Yield `wanted`, and then the same with -2, -3 and so on before its suffix."""
    yield wanted
    for number in itertools.count(2):
        yield wanted.with_name(f"{wanted.name.removesuffix(suffix)}-{number}{suffix}")


def new_folder(wanted: Path) -> Path:
    """Create the first of `wanted`, `wanted-2` and so on that no other process gets."""
    for folder in numbered(wanted):
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def require_claimable(folder: Path, kind: str, is_kind: Callable[[Path], bool]) -> None:
    if folder.is_file() or (_holds_files(folder) and not is_kind(folder)):
        raise InputError(f"{folder} exists and is not a {kind}", _CHOOSE_ANOTHER)


def claim_folder(folder: Path, kind: str, is_kind: Callable[[Path], bool]) -> filelock.BaseFileLock:
    """Lock a folder that is new, empty, or holds a run or sweep, as `kind` says."""
    require_claimable(folder, kind, is_kind)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"cannot create {folder}: {error.strerror}", _CHOOSE_ANOTHER) from None
    lock = filelock.FileLock(folder.absolute() / LOCK, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        hint = "Wait for it, or choose another folder with -o."
        raise InputError(f"another command is writing to {folder}", hint) from None
    return lock


def _holds_files(folder: Path) -> bool:
    return any(each.name != LOCK for each in folder.glob("*"))


def is_bytecode(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(len(BYTECODE_MAGIC)) == BYTECODE_MAGIC


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def as_json(record: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"
