"""Reads the TOML files that users write, and explains their mistakes."""

import re
import tomllib
from collections.abc import Callable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mlirinspect.errors import InputError, suggest
from mlirinspect.files import decode
from mlirinspect.records.file_limits import MAX_SETTINGS_BYTES, read_limited

MAX_NESTING = 100
_STRING_OR_COMMENT = re.compile(
    r'''"""[\s\S]*?(?:"""|\Z)|"(?:[^"\\\n]|\\.)*+"?|#.*'''
    r"""|'''[\s\S]*?(?:'''|\Z)|'[^'\n]*+'?"""
)
# What word processors and web pages put in place of spaces and quotes. No setting needs these.
_TYPOGRAPHY = str.maketrans("\xa0\u202f\ufffd\u201c\u201d\u2018\u2019", "   \"\"''", "\u200b\ufeff")


class ExpectedType(NamedTuple):
    type: Any
    wording: str


STRING, STRINGS = ExpectedType(str, "a string"), ExpectedType(list[str], "a list of strings")


def read_toml(file: Path, what: str) -> dict[str, Any]:
    try:
        content = read_limited(file, MAX_SETTINGS_BYTES)
        text = re.sub(r"\r+\n?", "\n", decode(content)).translate(_TYPOGRAPHY)
        if _nesting(text) > MAX_NESTING:
            raise ValueError(f"it nests more than {MAX_NESTING} deep")
        return tomllib.loads(re.sub(r"^```\w*$", "", text, flags=re.MULTILINE))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {file}: {error}", f"{what} is TOML.") from None


def _nesting(text: str) -> int:
    """Count open brackets, and the parts of a dotted key, on which tomllib takes quadratic time."""
    bare = _STRING_OR_COMMENT.sub("", text)
    depths = accumulate(1 if each in "[{" else -1 for each in re.findall(r"[][{}]", bare))
    dots = (each.count(".") for each in re.split(r"[\n,=]", bare))
    return max(max(depths, default=0), max(dots))


def check_table(
    table: Mapping[str, Any],
    keys: Mapping[str, ExpectedType],
    where: str,
    hint_for: Callable[[str], str] = lambda key: "",
) -> None:
    """`hint_for` may have a better hint for an unknown key than the nearest known one."""
    for key, value in table.items():
        if key not in keys:
            raise InputError(f"{where}: unknown key '{key}'", hint_for(key) or suggest(key, keys))
        try:
            msgspec.convert(value, keys[key].type)
        except msgspec.ValidationError:
            raise InputError(f"{where}: '{key}' must be {keys[key].wording}") from None
