"""Reads printed IR line by line, in custom or generic syntax, whether or not it is valid.

A listing is a set of columns with an entry for each line. Snapshots run to 100,000 lines with
only a few thousand shapes, so the work is done on whole columns or once for each shape.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cache, cached_property
from itertools import accumulate, compress, count, repeat
from operator import contains

import numpy as np

from mlirinspect.ir.lexer import ALIAS, FINAL_LOCATION, NAME
from mlirinspect.ir.lines.scopes import NOWHERE, Ints, Mask, Scopes, starts
from mlirinspect.ir.lines.syntax import (
    ALIAS_DEFINITION,
    HOLE,
    MLIR,
    LineForm,
    Role,
    Syntax,
    form_of,
)
from mlirinspect.ir.text import OriginIndex, split_locations

Origins = tuple[int, ...]

_FINGERPRINT_DEPTH = 4
_LONGEST_INLINED_ALIAS = 1000
_LOCATION_DEFINITION = re.compile(rf"\n(#{NAME} = loc\(.*\))[ \t]*$", re.MULTILINE)
_ARGUMENT_LOCATION = re.compile(r' loc\((unknown|#\w+|"[\w:]+"(?:\(#\w+\))?)\)')
_DEBUG_LINE = re.compile(r"!\d+ = (?:distinct )?!DI|\s*\.loc\s")
_ORIGIN_COMMENT = re.compile(r"  \S+ origin:(\d+)$")
_DEBUG_ATTACHMENT = re.compile(r",? !dbg !\d+")


def hashes(items: Iterable[Hashable]) -> Ints:
    return np.fromiter(map(hash, items), np.int64)


def mixed(first: Ints, *others: Ints) -> Ints:
    """Hash several columns together, row by row."""
    for column in others:
        first = first * 0x2545F4914F6CDD1D + column
        first = (first ^ (first >> 29)) * 0x3C79AC492BA7B653
    return first


class Listing:
    """A text of IR, line by line. Lines count from 0, and are those that `show` prints."""

    def __init__(self, text: str, syntax: Syntax = MLIR, *, keep_lines: bool = False) -> None:
        """With `keep_lines`, a line that only defines a location stays, as an empty one."""
        self.syntax = syntax
        text = text.replace("\r\n", "\n").removesuffix("\n")
        lines, origins = _read_mlir(text, keep_lines) if syntax is MLIR else _read_native(text)
        self.lines: list[str] = lines
        """The lines hold the real text, without locations."""
        self.origins: list[Origins] = origins
        """Each line has the ids in its location.

        The first and last lines of an op have the same.
        """

        pieces = syntax.local_name.split(syntax.masked("\n".join(lines)))
        names, shapes = pieces[1::2], HOLE.join(pieces[::2]).split("\n")[: len(lines)]
        numbers = dict(zip(dict.fromkeys(shapes), count()))
        self.forms = [form_of(shape, syntax) for shape in numbers]
        """Each distinct form is listed once."""
        self._form_ids = np.fromiter(map(numbers.__getitem__, shapes), np.int64, len(shapes))
        self.scopes = Scopes(self.forms, self._form_ids, names)
        self.roles = self.by_form(form.role for form in self.forms)

        self.aliases: dict[str, str] = {}
        """Each alias maps to its value, with the aliases inside it written out."""
        for form in self.forms:
            if form.role is Role.ALIAS:
                self._define_alias(form.shape)
        self.meanings = self.by_form(map(self._meaning, self.forms))
        """Two lines say the same if these hashes are equal and they use the same values."""
        for mention in np.flatnonzero(self.scopes.irregular).tolist():
            line = self.scopes.mention_lines[mention]
            self.meanings[line] = hash((int(self.meanings[line]), names[mention]))

        # The location of an op comes after its regions.
        endings = np.flatnonzero(self.has_role(Role.CLOSER, Role.CONTINUATION))
        for line, owner in zip(endings.tolist(), self.scopes.owners[endings].tolist(), strict=True):
            if origins[line] and owner != NOWHERE:
                origins[owner] = origins[line]

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def ops(self) -> list[str | None]:
        """Name the op that starts on each line."""
        return list(np.array([form.op for form in self.forms], object)[self._form_ids].tolist())

    @cached_property
    def is_op(self) -> Ints:
        """This is 1 for each line on which an op starts, and 0 for the others."""
        return np.array([bool(form.op) for form in self.forms], np.int64)[self._form_ids]

    @cached_property
    def op_counts(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for form, times in zip(self.forms, np.bincount(self._form_ids).tolist(), strict=True):
            if form.op:
                counts[form.op] += times
        return dict(sorted(counts.items()))

    def form(self, line: int) -> LineForm:
        return self.forms[int(self._form_ids[line])]

    @cached_property
    def kinds(self) -> Ints:
        """Hash each line's op or role, or the symbol that it defines."""
        return self.by_form(
            form.op or (form.shape.partition(" ")[0] if form.shape[:1] == "@" else form.role)
            for form in self.forms
        )

    def by_form(self, keys: Iterable[Hashable]) -> Ints:
        """Take a key for each of `forms`, and give each line the hash of its form's key."""
        return hashes(keys)[self._form_ids]

    @cached_property
    def origin_keys(self) -> Ints:
        return hashes(self.origins)

    @cached_property
    def fingerprints(self) -> Ints:
        """Hash what each line says together with the lines that feed it, a few deep."""
        scopes, prints = self.scopes, self.meanings
        producers = np.append(scopes.value_lines, 0)[scopes.values]
        # Which operand it is, and which of its line's values: so that a swap of either shows.
        operands = np.arange(len(producers)) - scopes.first_mention[scopes.mention_lines]
        salt = mixed(operands, scopes.values - scopes.first_value[producers])
        for _ in range(_FINGERPRINT_DEPTH):
            fed = starts(np.where(scopes.values == NOWHERE, 0, mixed(prints[producers], salt)))
            prints = mixed(self.meanings, np.diff(fed[scopes.first_mention]))
        return prints

    def has_role(self, *roles: Role) -> Mask:
        return np.array([role in roles for role in range(len(Role) + 1)])[self.roles]

    def mentions(self, line: int) -> slice:
        """Select the mentions in `scopes` that are on a line."""
        return slice(self.scopes.first_mention[line], self.scopes.first_mention[line + 1])

    def producers(self, line: int) -> list[int]:
        """List the lines that define a line's operands and successors."""
        scopes, mentions = self.scopes, self.mentions(line)
        values = scopes.values[mentions][~scopes.defines[mentions]]
        lines: list[int] = scopes.value_lines[values[values != NOWHERE]].tolist()
        return lines

    def definitions(self, name: str) -> list[int]:
        """List the lines that define a name. Regions reuse names, so there can be several."""
        return [
            line
            for line, text in enumerate(self.lines)
            if name in text
            for found, defines in zip(
                self.syntax.local_name.finditer(self.syntax.masked(text)),
                self.scopes.defines[self.mentions(line)],
                strict=False,
            )
            if defines and found[0] == name
        ]

    def _define_alias(self, shape: str) -> None:
        definition = ALIAS_DEFINITION.match(shape)
        assert definition
        value = self._without_aliases(shape[definition.end() :])
        # Aliases of aliases can double in length at each level.
        if len(value) > _LONGEST_INLINED_ALIAS:
            value = hashlib.sha256(value.encode(errors="backslashreplace")).hexdigest()
        self.aliases[definition[1]] = value

    def _meaning(self, form: LineForm) -> str:
        if form.role is Role.ALIAS:
            return self._without_aliases(form.shape.partition("=")[2].lstrip())
        return self._without_aliases(form.shape)

    def _without_aliases(self, shape: str) -> str:
        if not self.aliases:
            return shape
        return ALIAS.sub(lambda use: self.aliases.get(use[0], use[0]), shape)


def _read_mlir(text: str, keep_lines: bool) -> tuple[list[str], list[Origins]]:
    # Both patterns start with a literal, which makes them many times faster to search for.
    pieces = _LOCATION_DEFINITION.split(f"\n{text}")
    ids_in = cache(OriginIndex("\n".join(pieces[1::2])).ids)
    pieces = FINAL_LOCATION.split(("\n" * keep_lines).join(pieces[::2]))
    lines = "".join(pieces[::2]).split("\n")[1:] if text else []
    origins: list[Origins] = [()] * len(lines)
    for at in compress(count(), map(contains, lines, repeat(" loc("))):
        lines[at], locations = _without_locations(lines[at])
        origins[at] = ids_in(locations[-1]) if locations else ()
    numbers = accumulate(map(str.count, pieces[::2], repeat("\n")))
    for number, ids in zip(numbers, map(ids_in, pieces[1::2]), strict=False):
        origins[number - 1] = ids
    return lines, origins


def _without_locations(line: str) -> tuple[str, list[str]]:
    pieces = _ARGUMENT_LOCATION.split(line)
    rest = "".join(pieces[::2])
    return split_locations(line) if '"' in rest or " loc(" in rest else (rest, pieces[1::2])


def _read_native(text: str) -> tuple[list[str], list[Origins]]:
    """Read LLVM IR or assembly, whose origins are in comments, and drop its debug information."""
    raw = text.split("\n") if text else []
    lines = ["" if _DEBUG_LINE.match(line) else _DEBUG_ATTACHMENT.sub("", line) for line in raw]
    pieces = [_ORIGIN_COMMENT.split(line) for line in lines]
    return [each[0] for each in pieces], [tuple(map(int, each[1:2])) for each in pieces]
