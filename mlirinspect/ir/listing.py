"""Reads printed IR line by line, in custom or generic syntax, whether or not it is valid.

A listing is a set of columns with an entry for each line. Snapshots run to 100,000 lines with
only a few thousand shapes, so the work is done on the whole text or once for each shape.
"""

import hashlib
import re
from collections import Counter
from functools import cached_property

from mlirinspect.ir.scopes import TOP, Scopes
from mlirinspect.ir.syntax import ALIAS_DEFINITION, HOLE, MLIR, Form, Role, Syntax, form_of
from mlirinspect.ir.text import LOCATION_ALIAS, OriginIndex, split_locations

Origins = tuple[int, ...]

ALIAS_USE = re.compile(r"[#!][\w.$-]+")
_LONGEST_INLINED_ALIAS = 1000
_DEBUG_LINE = re.compile(r"!\d+ = (?:distinct )?!DI|\s*\.loc\s")
_DEBUG_ATTACHMENT = re.compile(r",? !dbg !\d+")


class Listing:
    """One text. Lines count from 0, and are those that `mlirinspect show` prints."""

    def __init__(self, text: str, syntax: Syntax = MLIR, *, keep_lines: bool = False) -> None:
        """With `keep_lines`, a line that only defines a location stays, as an empty one."""
        self.syntax = syntax
        raw = text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
        lines, origins = _read_mlir(raw, keep_lines) if syntax is MLIR else _read_native(raw)
        self.lines: list[str] = lines
        """The real text, without locations."""
        self.origins: list[Origins] = origins
        """The ids in each line's location. The first and last lines of an op have the same."""

        pieces = syntax.local_name.split(syntax.masked("\n".join(lines)))
        shapes = HOLE.join(pieces[::2]).split("\n") if lines else []
        forms = {shape: form_of(shape, syntax) for shape in dict.fromkeys(shapes)}
        self.forms: list[Form] = list(map(forms.__getitem__, shapes))
        self.scopes = Scopes(self.forms, pieces[1::2])

        self.aliases: dict[str, str] = {}
        """The value of each alias, with the aliases inside it written out."""
        for form in forms.values():
            if form.role is Role.ALIAS:
                self._define_alias(form.shape)
        meanings = {shape: self._meaning(form) for shape, form in forms.items()}
        self.meanings: list[str] = list(map(meanings.__getitem__, shapes))
        """Two lines say the same if these are equal and they use the same values."""
        for line, names in self.scopes.undefined.items():
            self.meanings[line] += " ".join(("", *names))

        parents = self.scopes.parents
        for line in self.by_role[Role.CLOSER]:
            if parents[line] != TOP and origins[line]:
                origins[parents[line]] = origins[line]

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def ops(self) -> list[str | None]:
        """The name of the op that starts on each line."""
        return [form.op for form in self.forms]

    @cached_property
    def op_counts(self) -> dict[str, int]:
        return dict(sorted(Counter(filter(None, self.ops)).items()))

    @cached_property
    def by_role(self) -> dict[Role, list[int]]:
        roles = [form.role for form in self.forms]
        return {role: [at for at, each in enumerate(roles) if each is role] for role in Role}

    @cached_property
    def fingerprints(self) -> list[int]:
        """A hash of what each line says, and of all the lines that feed it."""
        prints = list(map(hash, self.meanings))
        prints += [prints[line] + position for line, position in self.scopes.further_values]
        look_up = prints.__getitem__
        for line, used in enumerate(self.scopes.uses):
            if used:
                prints[line] = hash((prints[line], *map(look_up, used)))
        return prints[: len(self)]

    def _define_alias(self, shape: str) -> None:
        definition = ALIAS_DEFINITION.match(shape)
        assert definition
        value = self._without_aliases(shape[definition.end() :])
        # Aliases of aliases can double in length at each level.
        if len(value) > _LONGEST_INLINED_ALIAS:
            value = hashlib.sha256(value.encode(errors="replace")).hexdigest()
        self.aliases[definition[1]] = value

    def _meaning(self, form: Form) -> str:
        if form.role is Role.ALIAS:
            return self._without_aliases(form.shape.partition("=")[2].lstrip())
        return self._without_aliases(form.shape)

    def _without_aliases(self, shape: str) -> str:
        if not self.aliases:
            return shape
        return ALIAS_USE.sub(lambda use: self.aliases.get(use[0], use[0]), shape)


def _read_mlir(raw: list[str], keep_lines: bool) -> tuple[list[str], list[Origins]]:
    definitions = {line for line in raw if line[:1] == "#" and LOCATION_ALIAS.match(line)}
    index = OriginIndex("\n".join(filter(definitions.__contains__, raw)))
    names = (line.partition(" ")[0] for line in definitions)
    by_ending = {f"{name})": index.ids(name) for name in names}
    lines: list[str] = []
    origins: list[Origins] = []
    for line in raw:
        text, _, ending = line.partition(" loc(")
        ids = by_ending.get(ending)
        if text[:1] == "#" and line in definitions:
            if not keep_lines:
                continue
            text = ""
        elif ids is None and ending:
            text, locations = split_locations(line)
            ids = index.ids(locations[-1]) if locations else ()
        lines.append(text)
        origins.append(ids or ())
    return lines, origins


def _read_native(raw: list[str]) -> tuple[list[str], list[Origins]]:
    """LLVM IR and assembly. Their debug information is what locations are to MLIR."""
    lines = ["" if _DEBUG_LINE.match(line) else _DEBUG_ATTACHMENT.sub("", line) for line in raw]
    return lines, [()] * len(lines)
