"""Finds the ends of opaque types and attributes, by their brackets alone."""

import re

from mlirinspect.ir.text import STRING

# Arrows and the comparisons of affine sets are not brackets.
_TOKEN = re.compile(rf"{STRING}|->| [<>]= |([<(\[{{])|([>)\]}}])|(,)")


def closing(text: str, start: int) -> int:
    """The index of the bracket that closes the one at `start`."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += bool(token[1]) - bool(token[2])
        if token[2] and not depth:
            return token.start()
    raise ValueError(f"unclosed bracket in {text[start : start + 80]!r}")


def split_list(text: str) -> list[str]:
    """Split at the commas that are inside no bracket."""
    parts, depth, start = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += bool(token[1]) - bool(token[2])
        if token[3] and not depth:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def entries(dictionary: str) -> dict[str, str]:
    """The entries of `a = 1, b`. A unit attribute has an empty value."""
    pairs = (entry.partition(" = ") for entry in split_list(dictionary))
    return {key: value for key, _, value in pairs}


def dictionary(items: dict[str, str]) -> str:
    return ", ".join(f"{key} = {value}" if value else key for key, value in items.items())
