"""The large data of a page. Each part is gzipped by itself, so the browser unpacks only its own."""

import base64
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count

import msgspec
from markupsafe import Markup

_LEVEL = 5
_GZIP = 31


class Blobs:
    """Blobs are packed on another thread, as zlib lets go of the GIL."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._names = (f"blob-{number}" for number in count())
        self._packing: dict[str, Future[Markup]] = {}

    def add(self, value: object) -> str:
        """Add a text, or anything else as JSON. Returns the name by which data.js loads it."""
        data = value.encode() if isinstance(value, str) else msgspec.json.encode(value)
        name = next(self._names)
        self._packing[name] = self._pool.submit(_pack, data)
        return name

    def finish(self) -> dict[str, Markup]:
        self._pool.shutdown()
        return {name: packing.result() for name, packing in self._packing.items()}


def _pack(data: bytes) -> Markup:
    return Markup(base64.b64encode(zlib.compress(data, _LEVEL, _GZIP)).decode())
