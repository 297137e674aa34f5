"""Finds the words that differ between two versions of a line."""

import re
from collections.abc import Iterator
from itertools import compress
from operator import ne
from typing import NamedTuple

from mlirinspect.compare.sequences import common_streaks
from mlirinspect.ir.lines.listing import Listing
from mlirinspect.ir.lines.scopes import NOWHERE, Ints

_WORD = re.compile(r"[#!@]?-?[\w.$]+(?:(?<=\de)[-+]\d+)?|\S")


class WordSpan(NamedTuple):
    start: int
    end: int


def changed_words(
    old: Listing, i: int, new: Listing, j: int, new_values_of: Ints
) -> tuple[list[WordSpan], list[WordSpan]]:
    """A name differs if it stands for another value, and an alias if it has another value."""
    old_values = new_values_of[old.mentions(i)].tolist()
    new_values = new.scopes.values[new.mentions(j)].tolist()
    old_text, new_text = old.syntax.masked(old.lines[i]), new.syntax.masked(new.lines[j])
    if old.meanings[i] == new.meanings[j]:
        differ = list(map(ne, old_values, new_values))
        return (
            [WordSpan(*name.span()) for name in compress(_names(old, old_text), differ)],
            [WordSpan(*name.span()) for name in compress(_names(new, new_text), differ)],
        )
    old_words, new_words = _words(old, old_text, old_values), _words(new, new_text, new_values)
    old_left, new_left = list(old_words), list(new_words)
    streaks = list(common_streaks(list(old_words.values()), list(new_words.values())))
    for a, b, size in reversed(streaks):
        del old_left[a : a + size], new_left[b : b + size]
    return _joined(old_left), _joined(new_left)


def _names(side: Listing, text: str) -> Iterator[re.Match[str]]:
    return side.syntax.local_name.finditer(text)


def _words(side: Listing, text: str, values: list[int]) -> dict[tuple[int, int], int]:
    """Map each word of a line to a hash of what it means."""
    words, start = {}, 0
    for name, value in (*zip(_names(side, text), values, strict=False), (None, None)):
        for word in _WORD.finditer(text, start, name.start() if name else len(text)):
            words[word.span()] = hash(
                side.aliases.get(word[0], word[0]) if word.start() else word[0]
            )
        if name:
            words[name.span()] = hash(name[0] if value == NOWHERE else (value,))
            start = name.end()
    return words


def _joined(spans: list[tuple[int, int]]) -> list[WordSpan]:
    joined: list[WordSpan] = []
    for start, end in spans:
        if joined and start <= joined[-1].end + 1:
            start = joined.pop().start
        joined.append(WordSpan(start, end))
    return joined
