"""Reads IR text as people save, send and paste it. Every line keeps its number."""

import gzip
import json
import re
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase, BufferedReader, BytesIO, RawIOBase
from pathlib import Path
from typing import IO, Any

from mlirinspect.errors import InputError
from mlirinspect.files import decode
from mlirinspect.ir.lexer import METADATA, STRING_OR_COMMENT, depths
from mlirinspect.ir.text import count_ops
from mlirinspect.records.file_limits import check_unpacking, within_memory

MAX_TEXT_BYTES = 4 << 30
MAX_NESTING = 500
CHUNK_BYTES = 1 << 20

_COLOUR = re.compile(r"\x1b\[[\d;]*m")

_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_PACKERS = {b"BZh9": "bzip2", b"\xfd7zX": "xz", b"(\xb5/\xfd": "zstd", b"PK\3\4": "zip"}
_SPOOLED_BYTES = 256 << 20
_FENCE = re.compile(r"[ \t]*(?:```+|~~~+)[\w +-]*")
# A gist's table has a cell for the line number, which may come out empty.
_TABLE_ROW = re.compile(r"[ \t]*+\|(?:[ \t]*+\d*+[ \t]*+\|)? ?(.*)\|[ \t]*+")
_TABLE_RULE = re.compile(r"[ \t|:-]*")
# The last is what decoding makes of a no-break space that was saved as Windows-1252.
_ODD_SPACES = "\u00a0\u2002\u2003\u2007\u2009\u202f\u3000\ufffd"
_INVISIBLE = "\u200b\u200c\u200d\u2060\ufeff"
_STRAIGHT_QUOTES = str.maketrans("\u201c\u201d", '""')
PLAIN_SPACES = str.maketrans(_ODD_SPACES, " " * len(_ODD_SPACES), _INVISIBLE)
_ALIAS_DEFINITION = re.compile(r"^[ \t]*(#loc\d*)[ \t]*=", re.MULTILINE)
_ALIAS_USE = re.compile(r"( ?loc\()?(#loc\d*)(?![\w.$<-])(?(1)\))")
_OLD_ELISION = re.compile(r'opaque<"\w+", "0xDEADBEEF">|dense<"?(?:\.\.\.|…|__elided__)"?>')


@dataclass(frozen=True)
class Mended:
    text: str
    mends: tuple[str, ...] = ()
    """Each mend says what was done to the file, as in "removed a byte order mark"."""

    def note(self, name: str) -> tuple[str, ...]:
        return (f"{name}: {'; '.join(self.mends)}",) if self.mends else ()


def read_ir(path: Path) -> Mended:
    """Read and mend the text of an IR file, without asking a compiler whether it is valid."""
    try:
        with path.open("rb") as stream:
            check_size(str(path), path.stat().st_size)
            return mend(Unpacked(stream, str(path)))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


class Unpacked(RawIOBase):
    """The bytes of a stream, gunzipped if need be. `head` is there before anything is read."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        buffered = stream if isinstance(stream, BufferedReader) else BufferedReader(stream)  # type: ignore[type-var]
        self.gzipped = buffered.peek(2).startswith(_GZIP_MAGIC)
        self.cut_off = False
        self._packed, self._unpacked_bytes = _Counted(buffered), 0
        self._source = gzip.GzipFile(fileobj=self._packed) if self.gzipped else buffered
        self.stream = BufferedReader(self, 4 * CHUNK_BYTES)
        self.head = self.stream.peek()
        self.encoding = json.detect_encoding(self.head[:4])

    @classmethod
    def of(cls, content: bytes, name: str) -> "Unpacked":
        return cls(BytesIO(content), name)

    def whole(self) -> bytes:
        """A stream of unknown length waits on the disk until it proves to be within limits."""
        is_of_known_length = not self.gzipped and self._source.seekable()
        with tempfile.SpooledTemporaryFile(0 if is_of_known_length else _SPOOLED_BYTES) as content:
            while chunk := self.stream.read(CHUNK_BYTES):
                check_size(self.name, content.tell() + len(chunk))
                content.write(chunk)
            if self.cut_off:
                message = f"{self.name} is truncated: its gzip data ends early"
                raise InputError(message, "Get it again.")
            content.seek(0)
            return content.read()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        try:
            while filled < len(buffer) and (size := self._source.readinto1(buffer[filled:])):
                filled += size
        except EOFError:
            self.cut_off = True
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{self.name} is damaged: {error}", "Get it again.") from None
        self._unpacked_bytes += filled
        if self.gzipped:
            check_unpacking(self.name, self._packed.count, self._unpacked_bytes)
        return filled


class _Counted(RawIOBase):
    """This stream counts the bytes that are read from another, which may be a pipe."""

    def __init__(self, stream: BufferedIOBase) -> None:
        self._stream, self.count = stream, 0

    def readinto(self, buffer: Any) -> int:
        self.count += (size := self._stream.readinto(buffer))
        return size


def check_size(name: str, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise InputError(
            f"{name} has more than {MAX_TEXT_BYTES >> 30} GB of IR text",
            "Save it as bytecode, or with --mlir-elide-resource-strings-if-larger=0.",
        )


def mend(content: Unpacked) -> Mended:
    if packer := _OTHER_PACKERS.get(content.head[:4]):
        message = f"{content.name} is packed with {packer}, and only gzip is read"
        raise InputError(message, "Unpack it first.")
    if re.search(r"[\x00-\x08]", decode(content.head[:CHUNK_BYTES])):
        message = f"{content.name} is neither MLIR text nor MLIR bytecode"
        raise InputError(message, "`mlirinspect lower --help` lists the sources.")
    with within_memory(content.name):
        return _mended(content)


def _mended(content: Unpacked) -> Mended:
    mends = ["unpacked gzip"] if content.gzipped else []
    text = decode(content.whole())
    if content.encoding != "utf-8":
        has_mark = content.encoding == "utf-8-sig"
        name = content.encoding[:6].upper()
        mends.append("removed a byte order mark" if has_mark else f"read it as {name}")
    if "\r" in text:
        text = re.sub(r"\r+\n|\r", "\n", text)
        mends.append("changed CR line ends to LF")
    # Weights are most of a large file, and only what wraps every line can have harmed them.
    for what, mender in _WRAPPERS:
        if (mended := mender(text)) != text:
            text = mended
            mends.append(what)
    code, separator, metadata = text.partition(METADATA)
    for what, mender in _LOSSES:
        if (mended := mender(code)) != code:
            code = mended
            mends.append(what)
    if max(depths(code), default=0) > MAX_NESTING:
        hint = "Compilers overflow their stack on such IR. Check that it is the right file."
        raise InputError(f"{content.name} nests more than {MAX_NESTING} brackets deep", hint)
    return Mended(code + separator + metadata, tuple(mends))


def _outside_strings(text: str, edit: Callable[[str], str]) -> str:
    """Edit all but strings and comments."""
    pieces = STRING_OR_COMMENT.split(text)
    pieces[::2] = map(edit, pieces[::2])
    return "".join(pieces)


def _translated(table: dict[int, Any], text: str) -> str:
    return text if text.isascii() else _outside_strings(text, lambda code: code.translate(table))


def _without_fences(text: str) -> str:
    """Keep the fenced blocks that hold ops. Several become the parts of a lit file."""
    if "```" not in text and "~~~" not in text:
        return text
    lines = text.split("\n")
    fences = [number for number, line in enumerate(lines) if _FENCE.fullmatch(line)]
    kept = [""] * len(lines)
    for start, end in zip(fences[::2], [*fences[1::2], len(lines)], strict=False):
        if _has_body("\n".join(lines[start + 1 : end])):
            kept[start:end] = ["// -----" if any(kept) else "", *lines[start + 1 : end]]
    if any(kept):
        return "\n".join(kept)
    # Half of a fence came along with the IR.
    return "\n".join("" if _FENCE.fullmatch(line) else line for line in lines)


def _without_bars(text: str) -> str:
    """Keep the column of a table that holds IR, and drop the rest of the page around it."""
    if "|" not in text:
        return text
    lines = text.split("\n")
    rows = {number: row[1] for number, row in enumerate(map(_TABLE_ROW.fullmatch, lines)) if row}
    others = [line for number, line in enumerate(lines) if number not in rows and line.strip()]
    is_table = len(rows) > len(others) or _has_body("\n".join(rows.values()))
    if not is_table or _has_body("\n".join(others)):
        return text
    first, last = min(rows), max(rows)
    cells = (rows.get(number, lines[number]).rstrip(" \t|") for number in range(first, last + 1))
    kept = ("" if _TABLE_RULE.fullmatch(cell) else cell for cell in cells)
    return "\n" * first + "\n".join(kept) + "\n" * (len(lines) - 1 - last)


def _has_body(text: str) -> bool:
    """Text has a body if it has ops, and a line that opens a region."""
    return bool(re.search(r"\{[ \t|]*+$", text, re.MULTILINE) and count_ops(text))


def _without_lost_locations(code: str) -> str:
    """An op that loses its location gets its line in the file instead."""
    defined = set(_ALIAS_DEFINITION.findall(code))

    def replacement(use: re.Match[str]) -> str:
        if use[2] in defined:
            return use[0]
        is_alias_itself = use.string.endswith("=", 0, use.start())
        return "unknown" if not use[1] else " loc(unknown)" if is_alias_itself else ""

    if defined.issuperset(re.findall(r"#loc\d*", code)):
        return code
    return _outside_strings(code, lambda piece: _ALIAS_USE.sub(replacement, piece))


def _with_current_elisions(code: str) -> str:
    return _OLD_ELISION.sub("dense_resource<__elided__>", code)


_Menders = tuple[tuple[str, Callable[[str], str]], ...]
_WRAPPERS: _Menders = (
    ("removed a terminal's colour codes", partial(_COLOUR.sub, "")),
    ("replaced no-break and invisible spaces", partial(_translated, PLAIN_SPACES)),
    ("straightened curly quotes", partial(_translated, _STRAIGHT_QUOTES)),
    ("removed a table's bars", _without_bars),
    ("removed a Markdown fence", _without_fences),
)
_LOSSES: _Menders = (
    ("dropped #loc aliases that are never defined", _without_lost_locations),
    ("respelt elided constants", _with_current_elisions),
)
