"""Which rewrites there are for an op, and in what order they are tried."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Rank(IntEnum):
    """The least invasive first."""

    WIDENING = 0
    """Keeps the op, and only holds its operands in a type that the compiler reads rightly."""
    DECOMPOSITION = 1
    FOR_THE_OP = 2
    FOR_ANY_OP = 3
    LAST_RESORT = 4
    FOLDING = 5
    """Needs the op together with the constants that it is computed from."""
    NARROWING = 6
    """Gives up range or precision, so the user must allow it."""


@dataclass(frozen=True)
class Rewrite:
    function: Callable[..., Any]
    ops: tuple[str, ...]
    """Each with or without its overload. None stands for every op."""
    rank: Rank
    quadratic: str = ""
    """What its cost grows with, if that is faster than the op's own."""
    assumes: str = ""
    """What must hold that no trial can show."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        """The first line of its docstring, which continues "replaced with"."""
        sentence = (inspect.getdoc(self.function) or "").partition("\n")[0].rstrip(".")
        return sentence if sentence.startswith("PyTorch") else sentence[0].lower() + sentence[1:]


_REWRITES: list[Rewrite] = []


def rewrite(
    ops: str = "", *, rank: Rank | None = None, quadratic: str = "", assumes: str = ""
) -> Callable[[Function], Function]:
    """Register a rewrite for the ops named, as in "sort topk var.correction", or for any op."""

    def register(function: Function) -> Function:
        usual = Rank.FOR_THE_OP if ops else Rank.FOR_ANY_OP
        chosen = usual if rank is None else rank
        _REWRITES.append(Rewrite(function, tuple(ops.split()), chosen, quadratic, assumes))
        return function

    return register


def rewrites_for(op: str) -> list[Rewrite]:
    """`op` is as in "aten.sort.default". Within a rank, they come as their file has them."""
    _, _, overload = op.partition(".")
    names = {overload, overload.partition(".")[0]}
    suitable = (each for each in _REWRITES if not each.ops or names.intersection(each.ops))
    return sorted(suitable, key=lambda each: (each.rank, not each.ops))
