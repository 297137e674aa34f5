"""Looks up the local symbols of an ELF library, which the dynamic linker does not know."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

_ELF64_SYMBOL = np.dtype([("name", "<u4"), ("kind", "<u4"), ("value", "<u8"), ("size", "<u8")])


class Extent(NamedTuple):
    offset: int
    size: int


@dataclass(frozen=True)
class SymbolTable:
    """The `.symtab` section of a library, mapped into memory.

    torch-mlir has 400,000 symbols. pyelftools would take half a minute to go through them,
    so it only finds the table, and NumPy searches it in a few milliseconds.
    """

    library: Path
    entries: Extent
    strings: Extent

    @classmethod
    def of(cls, library: Path) -> Self | None:
        """Find the library's table, or return None if the library is stripped."""
        from elftools.elf.elffile import ELFFile

        with library.open("rb") as stream:
            elf: Any = ELFFile(stream)
            headers = [section.header for section in elf.iter_sections()]
        for table in (each for each in headers if each.sh_type == "SHT_SYMTAB"):
            sections = table, headers[table.sh_link]
            return cls(library, *(Extent(each.sh_offset, each.sh_size) for each in sections))
        return None

    def find(self, name: str) -> Extent | None:
        """Find a symbol's size, and its offset from where the library is loaded."""
        found, starts = None, self._name_starts
        # From the end, since mangled names begin alike.
        for position, byte in reversed(list(enumerate(name.encode() + b"\0"))):
            starts = starts[self._bytes[position:].take(starts, mode="clip") == byte]
        if len(starts):
            entry = self._entries[np.argmax(self._name_starts == starts[0])]
            found = Extent(int(entry["value"]), int(entry["size"]))
        return found

    def name_at(self, offset: int) -> str:
        """Name the symbol that begins at this offset. The name is empty if none does."""
        for start in self._entries["name"][self._entries["value"] == offset]:
            return self._bytes[start : start + 4096].tobytes().partition(b"\0")[0].decode()
        return ""

    @cached_property
    def _entries(self) -> NDArray[np.void]:
        return self._mapped(self.entries).view(_ELF64_SYMBOL)

    @cached_property
    def _name_starts(self) -> NDArray[np.intp]:
        return self._entries["name"].astype(np.intp)

    @cached_property
    def _bytes(self) -> NDArray[np.uint8]:
        return self._mapped(self.strings)

    def _mapped(self, extent: Extent) -> NDArray[np.uint8]:
        return np.asarray(np.memmap(self.library, np.uint8, "r", extent.offset, (extent.size,)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.library, self.entries, self.strings)
