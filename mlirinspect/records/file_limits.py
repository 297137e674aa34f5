"""The limits of size on the files that users bring. docs/reference/sources.md states them."""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path

from mlirinspect.errors import InputError

MAX_SETTINGS_BYTES = 16 << 20
"""This limits a file that a person writes, such as a manifest or a model's config."""
MAX_STORED_BYTES = 1 << 30
"""This limits each record or snapshot of a stored run or sweep, once it is unpacked."""
FREELY_UNPACKED_BYTES = 512 << 20
MAX_COMPRESSION = 100


def refuse_larger(name: object, size: int, limit: int) -> None:
    if size > limit:
        message = f"{name} has more than {limit >> 20:,} MB, which is the limit for such a file"
        raise InputError(message, "Check that it is the right file.")


def read_limited(file: Path, limit: int) -> bytes:
    """Read a whole file, or raise InputError. A pipe or a device does not tell its size first."""
    refuse_larger(file, size := file.stat().st_size, limit)
    with file.open("rb") as stream:
        content = stream.read() if size else stream.read(limit + 1)
    refuse_larger(file, len(content), limit)
    return content


def check_unpacking(name: object, packed: int, unpacked: int) -> None:
    """Refuse a small file that unpacks to a huge one, before that fills the memory."""
    if unpacked > max(FREELY_UNPACKED_BYTES, MAX_COMPRESSION * packed):
        raise InputError(
            f"{name} unpacks to more than {FREELY_UNPACKED_BYTES >> 20} MB, "
            f"and to more than {MAX_COMPRESSION} times its size",
            "If it is the right file, give it without compression.",
        )


def check_archive(file: Path) -> None:
    """Hold a zip file to `check_unpacking`. If it is none, its own reader will say so."""
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        unpacked = sum(each.file_size for each in archive.infolist())
        check_unpacking(file, file.stat().st_size, unpacked)


@contextlib.contextmanager
def within_memory(name: object) -> Iterator[None]:
    """Refuse a file that is within the limits, but not within this process's memory."""
    try:
        yield
    except MemoryError:
        hint = "Check that it is the right file, or give this process more memory."
        raise InputError(f"{name} is too large for the memory that is left", hint) from None
