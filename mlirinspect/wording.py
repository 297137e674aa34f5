"""Turns of phrase that messages, the terminal and the pages share."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def joined(words: Sequence[str]) -> str:
    """Join words as in "a, b and c"."""
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def first_line(said: object) -> str:
    """A line that ends in a colon only announces the next, so the two count as one."""
    return split_first_line(said)[0]


def split_first_line(said: object) -> tuple[str, str]:
    """Return what `first_line` does, and the rest of the text."""
    first, _, rest = str(said).strip().partition("\n")
    while first.rstrip().endswith(":") and rest:
        following, _, rest = rest.lstrip().partition("\n")
        first = f"{first.rstrip()} {following}"
    return first.strip(), rest.strip()


def last_line(said: object) -> str:
    return str(said).strip().rpartition("\n")[2]


def in_layer(path: str | None) -> str:
    """The layers of an `nn.Sequential` are numbered, and a bare number explains nothing."""
    if not path:
        return ""
    return f" in layer {path}" if path[0].isdigit() else f" in {path}"
