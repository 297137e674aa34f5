"""Finds the words that differ between two versions of a line."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mlirinspect.compare.sequences import common_runs
from mlirinspect.ir.listing import Listing

_WORD = re.compile(r"[#!@]?-?[\w.$]+(?:(?<=\de)[-+]\d+)?|\S")


class Span(NamedTuple):
    start: int
    end: int


def changed_words(
    old: Listing, i: int, new: Listing, j: int, values: Sequence[int]
) -> tuple[list[Span], list[Span]]:
    """A name differs if it stands for another value, and an alias if it has another value."""
    old_names, new_names = _operands(old, i), _operands(new, j)
    old_values = [values[value] for value in old.scopes.uses[i]]
    new_values = new.scopes.uses[j]
    if old.meanings[i] == new.meanings[j] and len(old_values) == len(new_values):
        differ = [at for at, value in enumerate(old_values) if value != new_values[at]]
        return [old_names[at] for at in differ], [new_names[at] for at in differ]
    old_words = _words(old, i, dict(zip(old_names, old_values, strict=True)))
    new_words = _words(new, j, dict(zip(new_names, new_values, strict=True)))
    old_left, new_left = list(old_words), list(new_words)
    runs = list(common_runs(list(old_words.values()), list(new_words.values())))
    for a, b, size in reversed(runs):
        del old_left[a : a + size], new_left[b : b + size]
    return _joined(old_left), _joined(new_left)


def _names(side: Listing, line: int) -> list[Span]:
    masked = side.syntax.masked(side.lines[line])
    return [Span(*name.span()) for name in side.syntax.local_name.finditer(masked)]


def _operands(side: Listing, line: int) -> list[Span]:
    names = _names(side, line)
    for position in reversed(side.scopes.arguments.get(line, ())):
        del names[position]
    return names[side.forms[line].results :]


def _words(side: Listing, line: int, operands: dict[Span, int]) -> dict[Span, int]:
    """Each word of a line, with a hash of what it means."""
    text, words, start = side.syntax.masked(side.lines[line]), {}, 0
    undefined = side.scopes.undefined.get(line, ())
    for name in (*_names(side, line), None):
        for word in _WORD.finditer(text, start, name.start if name else len(text)):
            words[Span(*word.span())] = hash(side.aliases.get(word[0], word[0]))
        if name:
            spelling = text[name.start : name.end]
            words[name] = hash(spelling if spelling in undefined else (operands.get(name),))
            start = name.end
    return words


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        if joined and span.start <= joined[-1].end + 1:
            span = Span(joined.pop().start, span.end)
        joined.append(span)
    return joined
