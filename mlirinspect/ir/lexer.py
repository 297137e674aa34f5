"""MLIR's tokens and brackets, for every reader of IR text.

The tokens are patterns, not a stream: a snapshot can have 100,000 lines, and one search over
all of them is many times faster than a loop in Python.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
NAME = r"[\w.$-]+"
"""A name follows the sigil of a value, block, alias or symbol."""
SYMBOL = rf"@({NAME}|{STRING})"
ALIAS = re.compile(rf"[#!]{NAME}")
FINAL_LOCATION = re.compile(rf" loc\((#{NAME})\)$", re.MULTILINE)
STRING_OR_COMMENT = re.compile(rf"({STRING}?|//[^\n]*)")
METADATA = "\n{-#"
"""This starts the section at the end of a file that holds its weights."""

# Arrows and the comparisons of affine sets are not brackets.
_NO_BRACKET = r"->|[<>]=(?= |\d)"
_PUNCTUATION = re.compile(rf"{STRING}|{_NO_BRACKET}|([<(\[{{])|([>)\]}}])|(,)")
_DEPTH_CHANGE = dict.fromkeys(b"([{<", 1) | dict.fromkeys(b")]}>", -1)
_OTHER_BYTES = bytes(set(range(256)) - set(_DEPTH_CHANGE))


def closing(text: str, start: int) -> int:
    """Find the bracket that closes the one at `start`, or else return the text's length."""
    return next((each.start() for each in _outermost(text, start) if each[2]), len(text))


def split_list(text: str) -> list[str]:
    """Split at the commas that are inside no bracket."""
    commas = [each.start() for each in _outermost(text, 0) if each[3]]
    parts = zip([-1, *commas], [*commas, len(text)], strict=True)
    return [text[start + 1 : end].strip() for start, end in parts] if text.strip() else []


def depths(code: str) -> Iterator[int]:
    """Count how many brackets are open after each bracket of a whole file."""
    bare = re.sub(_NO_BRACKET, "", STRING_OR_COMMENT.sub("", code)).encode()
    return accumulate(map(_DEPTH_CHANGE.__getitem__, bare.translate(None, _OTHER_BYTES)))


def entries(dictionary: str) -> dict[str, str]:
    """Read a dictionary such as `a = 1, b`. A unit attribute has an empty value."""
    return {key: value for key, _, value in _partitioned(dictionary)}


@lru_cache(maxsize=1024)
def _partitioned(dictionary: str) -> list[tuple[str, str, str]]:
    # A function's type can be very long, and every cut of one of its ops reads it.
    return [entry.partition(" = ") for entry in split_list(dictionary)]


def dictionary(items: dict[str, str]) -> str:
    return ", ".join(f"{key} = {value}" if value else key for key, value in items.items())


def _outermost(text: str, start: int) -> Iterator[re.Match[str]]:
    """Yield the punctuation after which no bracket is open."""
    depth = 0
    for token in _PUNCTUATION.finditer(text, start):
        depth += bool(token[1]) - bool(token[2])
        if not depth:
            yield token
