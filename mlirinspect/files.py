"""Reads and writes files, the same way everywhere."""

import contextlib
import functools
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO


def decode(content: bytes) -> str:
    """Decode UTF-8, with or without a byte order mark, or the UTF-16 that PowerShell writes."""
    return content.decode(json.detect_encoding(content), errors="replace")


@contextlib.contextmanager
def replacing(file: Path) -> Iterator[IO[bytes]]:
    """Yield a stream that replaces the file once it is complete, so no reader sees a part."""
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(file: Path, data: bytes | Iterable[bytes]) -> None:
    with replacing(file) as stream:
        stream.writelines([data] if isinstance(data, bytes) else data)


def checksum(file: Path) -> int:
    with file.open("rb") as stream:
        chunks = iter(lambda: stream.read(1 << 20), b"")
        return functools.reduce(lambda crc, chunk: zlib.crc32(chunk, crc), chunks, 0)


def link_or_copy(file: Path, twin: Path) -> None:
    """A link suits weights, which can be gigabytes and are never changed in place."""
    try:
        twin.hardlink_to(file)
    except OSError:
        shutil.copyfile(file, twin)
