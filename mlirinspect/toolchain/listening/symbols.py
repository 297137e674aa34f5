"""Looks up the local symbols of an ELF library, which the dynamic linker does not know."""

import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

_ELF64_SYMBOL = struct.Struct("<I4xQQ")
"""Where its name starts among the strings, its value, and its size."""
_NAME_FIELD, _VALUE_FIELD = 0, 8


class Extent(NamedTuple):
    offset: int
    size: int


@dataclass(frozen=True)
class SymbolTable:
    """torch-mlir has 400,000 symbols. pyelftools would take half a minute to go through them,
    so it only finds the table, and we search its bytes in a few milliseconds.
    """

    library: Path
    entries: Extent
    strings: Extent

    @classmethod
    def of(cls, library: Path) -> Self | None:
        """None if the library is stripped."""
        from elftools.elf.elffile import ELFFile

        with library.open("rb") as stream:
            elf: Any = ELFFile(stream)
            headers = [section.header for section in elf.iter_sections()]
        for table in (each for each in headers if each.sh_type == "SHT_SYMTAB"):
            sections = table, headers[table.sh_link]
            return cls(library, *(Extent(each.sh_offset, each.sh_size) for each in sections))
        return None

    def find(self, name: str) -> Extent | None:
        """Its offset is from where the library is loaded."""
        # A linker may store a name as the end of a longer one, so any occurrence can be its own.
        for start in self._occurrences(name.encode() + b"\0", self.strings):
            for _, value, size in self._symbols_with(_NAME_FIELD, start.to_bytes(4, "little")):
                return Extent(value, size)
        return None

    def name_at(self, offset: int) -> str:
        """Empty if no symbol begins there."""
        for name, _, _ in self._symbols_with(_VALUE_FIELD, offset.to_bytes(8, "little")):
            start = self.strings.offset + name
            return self._bytes[start : self._bytes.find(b"\0", start)].decode()
        return ""

    def _symbols_with(self, field: int, content: bytes) -> Iterator[tuple[int, int, int]]:
        for position in self._occurrences(content, self.entries):
            if position % _ELF64_SYMBOL.size == field:
                yield _ELF64_SYMBOL.unpack_from(self._bytes, self.entries.offset + position - field)

    def _occurrences(self, wanted: bytes, section: Extent) -> Iterator[int]:
        """Counted from the section's start."""
        position, end = section.offset - 1, section.offset + section.size
        while (position := self._bytes.find(wanted, position + 1, end)) >= 0:
            yield position - section.offset

    @cached_property
    def _bytes(self) -> mmap.mmap:
        with self.library.open("rb") as stream:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.library, self.entries, self.strings)
