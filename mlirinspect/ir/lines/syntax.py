"""What a line is, told from its shape: its text without comments and local names."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import lru_cache

from mlirinspect.ir.lexer import ALIAS, NAME, STRING
from mlirinspect.ir.text import op_name

HOLE = "\0"
"""In a shape, a hole stands for the name of a value or block."""

_STRING = re.compile(STRING)
# Inside a string these mean nothing, so each is swapped for a character that no pattern looks for.
_INERT = {ord(char): 0xE000 + ord(char) for char in "%^#!{}()/; "}
_RESULTS = re.compile(r"\0(?::\d+)?(?: ?, ?\0(?::\d+)?)* ?=")
_LABEL = re.compile(r"\0 ?[:(]")
_BINDER = re.compile(r"\0(?=:| ?=|(?:, ?\0)*\) ?(?:=|in\b))")
_FUNCTION = re.compile(r"define |[\w.]*func (?:\w+ )*@")
_LLVM_FUNCTION = ("define ", "declare ")
# The cases of a `switch` start with their type.
_NO_INSTRUCTION = re.compile(r"target|attributes|distinct|define|declare|i\d+")
_CONSTANT = re.compile(
    r"\.(?:constant(?:\.\w+)?|const|const_shape|literal|poison|undef|zero|addressof|global)$"
)
ALIAS_DEFINITION = re.compile(rf"(?:attributes )?({ALIAS.pattern}) ?= ?")


class Role(IntEnum):
    OP = auto()
    CONSTANT = auto()
    """A constant has no operands or effects, so its place among its neighbours means nothing."""
    ALIAS = auto()
    CLOSER = auto()
    """The line ends a region, and belongs to the op that opened it."""
    LABEL = auto()
    CONTINUATION = auto()
    """The line goes on with the op above it."""
    BLANK = auto()


@dataclass(frozen=True, slots=True, eq=False)
class LineForm:
    """What all lines of one shape have in common."""

    shape: str
    role: Role
    op: str | None
    """A function of LLVM IR has the role of an op, but no name, as only instructions count."""
    names: int
    results: int
    """The line defines this many of its names, counted from the first."""
    binders: tuple[int, ...]
    """Binders are other names that look like a region's arguments, as in `scf.for %i = ...`."""
    opens: bool
    closes: bool


@dataclass(frozen=True, eq=False)
class Syntax:
    """The little that must be known of a language to tell its noise from its meaning."""

    name: str
    local_name: re.Pattern[str]
    comment: re.Pattern[str]
    op_of: Callable[[str], str | None]

    def masked(self, text: str) -> str:
        """Blank out comments and make strings harmless. Columns stay where they are."""
        text = (
            _STRING.sub(lambda string: string[0].translate(_INERT), text) if '"' in text else text
        )
        return self.comment.sub("", text).replace(HOLE, "\ue000")


def unmasked(text: str) -> str:
    """Give the strings in a masked text their own characters back."""
    return text.translate({inert: char for char, inert in _INERT.items()})


def _instruction(shape: str) -> str | None:
    match = re.match(r"(?:% = )?(?:(?:must|no)?tail )?([a-z][\w.]*)(?: (?!=)|$)", shape)
    return match[1] if match and not _NO_INSTRUCTION.fullmatch(match[1]) else None


MLIR = Syntax("mlir", re.compile(rf"([%^]{NAME})"), re.compile("//.*"), op_name)
LLVM_IR = Syntax(
    "llvm",
    # A block is defined as `5:` and used as `%5`, so the sigil is no part of the name.
    re.compile(r"(?:%|(?=!\d)|^(?=[\w.$-]+:))(!?[\w.$-]+)", re.MULTILINE),
    re.compile(";.*"),
    _instruction,
)
ASSEMBLY = Syntax(
    "asm",
    re.compile(r"(\.L\w+|\bL(?:BB|CPI|tmp)\w+)"),
    re.compile(r"#(?:[ #].*|$)|//.*|;.*", re.MULTILINE),
    _instruction,
)


def syntax_of(file_name: str) -> Syntax:
    suffix = file_name.removesuffix(".zst").removesuffix(".gz").rpartition(".")[2]
    return {"ll": LLVM_IR, "s": ASSEMBLY}.get(suffix, MLIR)


@lru_cache(maxsize=1 << 14)
def form_of(shape: str, syntax: Syntax) -> LineForm:
    shape = " ".join(shape.split())
    names = shape.count(HOLE)
    braces = shape.count("{") - shape.count("}")
    closes = braces < 0 or (braces == 0 and shape.startswith("}"))
    opens = braces > 0 or (braces == 0 and closes)
    is_label = bool(_LABEL.match(shape)) and shape.endswith(":")
    assigned = _RESULTS.match(shape)
    results = names if is_label else assigned[0].count(HOLE) if assigned else 0
    if _FUNCTION.match(shape):
        binders = tuple(range(names))
    else:
        found = (shape.count(HOLE, 0, each.start()) for each in _BINDER.finditer(shape))
        binders = tuple(position for position in found if position >= results)
    op = None if closes or is_label else syntax.op_of(shape.replace(HOLE, "%"))
    if not shape:
        role = Role.BLANK
    elif closes:
        role = Role.CLOSER
    elif ALIAS_DEFINITION.match(shape) and not opens:
        role = Role.ALIAS
    elif op and names == results and not opens and _CONSTANT.search(op):
        role = Role.CONSTANT
    elif op or shape.startswith(_LLVM_FUNCTION):
        role = Role.OP
    else:
        role = Role.LABEL if is_label else Role.CONTINUATION
    return LineForm(shape, role, op, names, results, binders, opens, closes)
