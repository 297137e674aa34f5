"""A folder for the files that a child reads and writes."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def scratch_folder(within: str | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mlirinspect-", dir=within) as folder:
        yield Path(folder)
