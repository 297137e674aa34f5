"""Splits the output of `--mlir-print-ir-after-all` and its kin into dumps, in one pass.

The dumps go to a compressed scratch file, so memory holds one at a time.
"""

import contextlib
import io
import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import zstandard

from mlirinspect.errors import InputError
from mlirinspect.ir.lexer import STRING, SYMBOL
from mlirinspect.ir.mending import (
    CHUNK_BYTES,
    MAX_TEXT_BYTES,
    PLAIN_SPACES,
    Mended,
    Unpacked,
    check_size,
    mend,
)
from mlirinspect.ir.text import op_name
from mlirinspect.records.pipeline import Pass, parse_passes
from mlirinspect.toolchain.opt.transcript import COLOUR, crash_report

MODULE = "builtin.module"

_HEADER = re.compile(
    r"[ \t]*+(?:// -----// |(?:// )?\*\*\* )IR Dump (?P<when>Before|After) "
    r"(?P<title>[^\n]{1,20000}?)"
    r" (?://----- //|\*\*\*)[^\n]*\n?"
)
_TITLE = re.compile(
    r"""(?P<name>.+?) (?P<failed>\ Failed)?
        (?: :\ (?P<text>[\w.-]+(?:\{.*\})?) | \ \((?P<argument>[\w.-]+)\) )?
        (?: \ \('(?P<anchor>[\w.]+)'\ operation(?::\ (?P<symbol>@.*))?\) )?""",
    re.VERBOSE,
)
# The printer indents all that is inside an op, but for the labels of its blocks.
_OP_START = re.compile(r"^(?![#!\n]|//)", re.MULTILINE)
_OP_END = re.compile(r"\n(?![ \t^\n]|\}[^\n]*\{\n)")
_TRAILER = re.compile(r"[^\n]*\n?(?:#[^\n]*\n)*(?:\s*\{-#\n.*?\n#-\}\n?)?", re.DOTALL)
_SYMBOL = re.compile(rf"{SYMBOL}|sym_name = ({STRING})")
_TREE_FILE = re.compile(r"((?:\d+_)+)[^_].*\.mlir")
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z\d]+")
_UNCONVENTIONAL = {"canonicalizer": "canonicalize", "inliner": "inline"}
MAX_DUMPS = 200_000
_KEPT_CHARS = 1 << 20


@dataclass(frozen=True)
class Dump:
    is_before: bool
    applied: Pass
    failed: bool
    op: str
    """The dump prints the module, or without module scope the op that the pass ran on."""
    symbol: str
    whole: bool
    file: str
    line: int
    """The dump's IR starts at this line. The slices below are for `Log.read`."""
    output_before: slice
    ir: slice
    output_after: slice
    """This was printed between the dump's IR and the next header."""


class Log:
    def __init__(self) -> None:
        self.dumps: list[Dump] = []
        self._last_output = slice(0, 0)
        self.cut_off = False
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._compressor = zstandard.ZstdCompressor(level=1)

    @classmethod
    def of_stream(cls, content: Unpacked) -> Self:
        log = cls()
        log._add(content)
        return log

    @classmethod
    def of_files(cls, files: Iterable[Path]) -> Self:
        log = cls()
        for file in files:
            with file.open("rb") as stream:
                log._add(Unpacked(stream, str(file)))
        return log

    @property
    def tells_of_failure(self) -> bool:
        last = self.dumps[-1]
        said = self.read(last.output_after)
        return last.failed or "error: " in said or crash_report(said) is not None

    @cached_property
    def final_output(self) -> str | None:
        """Return what the program printed as its result, if that went to the log too."""
        text = self.read(self.dumps[-1].output_after).lstrip("\n")
        first_line, end, whole = _extent_of_op(text)
        return text[:end] if whole and op_name(first_line) == MODULE else None

    def only_dump(self) -> Mended:
        """Read the dump as if the log's other lines were blank. Ops added after it stay."""
        [dump] = self.dumps
        rest = self.read(dump.output_after)
        is_ir = not self.final_output and re.search(r"^\s*[%#}]|\{$", rest, re.MULTILINE)
        text = "\n" * (dump.line - 1) + self.read(dump.ir) + (rest if is_ir else "")
        return mend(Unpacked.of(text.encode(), dump.file))

    def read(self, stored: slice) -> str:
        self._spool.seek(stored.start)
        data = self._spool.read(stored.stop - stored.start)
        return zstandard.decompress(data).decode() if data else ""

    def _store(self, text: str) -> slice:
        start = self._spool.seek(0, 2)
        data = self._compressor.compress(text.encode()) if text.strip() else b""
        return slice(start, start + self._spool.write(data))

    def _add(self, content: Unpacked) -> None:
        line = 1
        for header, body in _sections(content):
            if header is None:
                self._last_output = self._store(_shortened(body)) if body else self._last_output
            else:
                if len(self.dumps) == MAX_DUMPS:
                    hint = "Print fewer, with --mlir-print-ir-after-change or by naming passes."
                    raise InputError(f"{content.name} has more than {MAX_DUMPS:,} dumps", hint)
                line += 1
                self.dumps.append(self._dump(header, body, content.name, line))
            line += body.count("\n")
        ends_in_a_header = re.fullmatch(r"\s*//[^\n]*", self.read(self._last_output))
        self.cut_off |= content.cut_off or bool(ends_in_a_header)

    def _dump(self, header: re.Match[str], body: str, file: str, line: int) -> Dump:
        title = _TITLE.fullmatch(header["title"])
        assert title
        first_line, end, whole = _extent_of_op(body)
        op = op_name(first_line) or ""
        symbol = _SYMBOL.search(first_line)
        anchor = title["anchor"] or op
        output_before, self._last_output = self._last_output, self._store(_shortened(body[end:]))
        return Dump(
            is_before=header["when"] == "Before",
            applied=_pass_in(title, () if anchor in (MODULE, "") else (anchor,)),
            failed=bool(title["failed"]),
            op=op,
            symbol=(symbol[1] or symbol[2]).strip('"') if symbol else "",
            whole=whole and bool(op),
            file=file,
            line=line,
            output_before=output_before,
            ir=self._store(body[:end]),
            output_after=self._last_output,
        )


def _extent_of_op(text: str) -> tuple[str, int, bool]:
    """Return the first line and the end of a text's first op, and whether it is all there."""
    start = _OP_START.search(text)
    if not start:
        return "", len(text), False
    line_end = text.find("\n", start.start())
    if line_end < 0:
        return text[start.start() :], len(text), False
    first_line, last_line = text[start.start() : line_end], start.start()
    if not op_name(first_line):
        return first_line, start.start(), False
    if first_line.endswith("{"):
        end = _OP_END.search(text, line_end)
        if not end or not text.startswith("}", end.end()):
            return first_line, end.end() if end else len(text), False
        last_line = end.end()
    trailer = _TRAILER.match(text, last_line)
    assert trailer
    return first_line, trailer.end(), True


def is_plain_log(content: Unpacked) -> bool:
    """Tell whether the log can be streamed as it is. One that was pasted may need mending."""
    head = re.sub(r"\r\n?", "\n", content.head.decode(content.encoding, errors="ignore"))
    return bool(find_header(_as_printed(head)))


def dump_files(folder: Path) -> list[Path]:
    """List the dumps of a `--mlir-print-ir-tree-dir` folder, in the order of their writing.

    A name starts with a counter for each op from the module down to the one that was printed.
    """

    @cache
    def begun(inner_folder: Path) -> int:
        return min(file.stat().st_mtime_ns for file in inner_folder.glob("*.mlir"))

    ordered = []
    for file in folder.rglob("*.mlir"):
        if name := _TREE_FILE.fullmatch(file.name):
            module, *inner = map(int, name[1].split("_")[:-1])
            # Only the files' times show which function came first.
            function = begun(file.parent), file.parent
            ordered.append(((module, bool(inner), function, inner), file))
    return [file for _, file in sorted(ordered)]


def find_header(text: str, start: int = 0) -> re.Match[str] | None:
    # Searching for plain text first is many times as fast.
    while (found := text.find(" IR Dump ", start)) >= 0:
        line_start = text.rfind("\n", 0, found) + 1
        if header := _HEADER.match(text, line_start):
            return header
        start = text.find("\n", found) + 1 or len(text)
    return None


def _sections(content: Unpacked) -> Iterator[tuple[re.Match[str] | None, str]]:
    """Yield each header with the text up to the next. What comes before the first has None."""
    header, size = None, 0
    pieces: list[str] = []
    text = io.TextIOWrapper(content.stream, content.encoding, errors="replace")
    while lines := text.read(CHUNK_BYTES) + text.readline(MAX_TEXT_BYTES):
        block, position = _as_printed(lines), 0
        while found := find_header(block, position):
            yield header, "".join([*pieces, block[position : found.start()]])
            header, pieces, size, position = _HEADER.match(found[0]), [], 0, found.end()
        pieces.append(block[position:])
        size += len(pieces[-1])
        check_size(f"a dump in {content.name}", size)
    yield header, "".join(pieces)


def _as_printed(lines: str) -> str:
    """Remove what a terminal or a web page has added."""
    if not lines.isascii():
        lines = lines.translate(PLAIN_SPACES)
    if "\x1b" in lines:
        lines = COLOUR.sub("", lines)
    if " \n" in lines or "\t\n" in lines:
        lines = "\n".join(line.rstrip(" \t") for line in lines.split("\n"))
    return lines


def _shortened(text: str) -> str:
    return text if len(text) < 2 * _KEPT_CHARS else text[:_KEPT_CHARS] + text[-_KEPT_CHARS:]


def _pass_in(title: re.Match[str], anchors: tuple[str, ...]) -> Pass:
    """The oldest headers name only a class: by convention, ConvertFoo is convert-foo."""
    with contextlib.suppress(InputError, ValueError):
        [parsed] = parse_passes(title["text"] or title["argument"] or "")
        return Pass(parsed.name, parsed.options, anchors)
    words = _WORD.findall(title["name"].rpartition("::")[2].removesuffix("Pass"))
    name = "-".join(words).lower() or "unnamed"
    return Pass(_UNCONVENTIONAL.get(name, name), (), anchors)
