"""Finds the data of resources in MLIR's bytecode, so that weights are used without a copy.

After its header the file is a list of sections, of which two describe resources: one lists the
name and length of each, and the other holds their data, in the same order. Names are indices into
a third, the table of strings. MLIR's "Bytecode Format" page has the details.
"""

import mmap
from collections.abc import Iterator
from pathlib import Path

_STRINGS, _RESOURCES, _RESOURCE_INDEX = 0, 5, 6
_IS_ALIGNED = 0x80
_BLOB = 0


def resources_in(file: Path) -> dict[str, memoryview]:
    """Map the file into memory. A resource that has no data is left out."""
    return {name: data for name, data in _resources(file) if data is not None}


def lacks_data(file: Path) -> bool:
    """Tell whether any resource has only its name."""
    return any(data is None for _, data in _resources(file))


def _resources(file: Path) -> Iterator[tuple[str, memoryview | None]]:
    with file.open("rb") as stream:
        data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    sections = _sections(_Cursor(data, 4, len(data)))
    if _RESOURCE_INDEX not in sections:
        return
    strings, index = _strings(sections[_STRINGS]), sections[_RESOURCE_INDEX]
    start = sections[_RESOURCES].at if _RESOURCES in sections else 0
    index.number()  # This many of the groups belong to no dialect, which makes no difference here.
    while index.at < index.end:
        index.number()
        for _ in range(index.number()):
            name, length, kind = strings[index.number()], index.number(), index.take(1)[0]
            if not length:
                yield name, None
            elif kind == _BLOB:
                entry = _Cursor(data, start, start + length)
                entry.number()  # The alignment tells only how much padding precedes the data.
                yield name, data[entry.end - entry.number() : entry.end]
            start += length


class _Cursor:
    def __init__(self, data: memoryview, at: int, end: int) -> None:
        self.data, self.at, self.end = data, at, end

    def take(self, count: int) -> memoryview:
        self.at += count
        return self.data[self.at - count : self.at]

    def number(self) -> int:
        """The trailing zeros of a number's first byte tell how many more bytes it has."""
        first = self.data[self.at]
        if not first:
            return int.from_bytes(self.take(9)[1:], "little")
        count = (first & -first).bit_length()
        return int.from_bytes(self.take(count), "little") >> count


def _sections(file: _Cursor) -> dict[int, _Cursor]:
    file.number()  # The version comes first, and then the name of the producer.
    while file.take(1)[0]:
        pass
    sections = {}
    while file.at < file.end:
        kind, length = file.take(1)[0], file.number()
        if kind & _IS_ALIGNED:
            alignment = file.number()
            file.take(-file.at % alignment)
        sections[kind & ~_IS_ALIGNED] = _Cursor(file.data, file.at, file.at + length)
        file.take(length)
    return sections


def _strings(section: _Cursor) -> list[str]:
    """The lengths come first, from the last string to the first. Each counts a final zero."""
    lengths = [section.number() for _ in range(section.number())]
    return [str(section.take(each)[:-1], errors="replace") for each in reversed(lengths)]
