"""How runs and sweeps name and write their files."""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import msgspec

DEFAULT_FOLDER = Path("reports")
_LONGEST_NAME = 120


def folder_name(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", name).strip("-.")[-_LONGEST_NAME:] or "run"


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def write_json(file: Path, record: object) -> None:
    write_atomically(file, msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")


def write_atomically(file: Path, data: bytes | Iterable[bytes]) -> None:
    """Readers see the old file or the new one, never a part."""
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            stream.writelines([data] if isinstance(data, bytes) else data)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
