"""Which rewrites there are for an op, and in what order they are tried."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

from mlirinspect.workarounds.rewrites.common import Rule, Takes

Function = TypeVar("Function", bound=Callable[..., Any])


class Rank(IntEnum):
    """Rewrites are tried by rank, from the least invasive one."""

    AROUND_THE_OP = 0
    """The op stays, among others that make up for what the compiler gets wrong."""
    DECOMPOSITION = 1
    FOR_THE_OP = 2
    FOR_ANY_OP = 3
    LAST_RESORT = 4
    FOLDING = 5
    """The op is tried together with the constants that it is computed from."""
    NARROWING = 6
    """The rewrite gives up range or precision, so the user must allow it."""


@dataclass(frozen=True)
class DeclaredRewrite:
    rule: Rule
    ops: tuple[str, ...]
    """Each op is named with or without its overload. A rewrite that names none suits any op."""
    rank: Rank
    quadratic: str = ""
    """If its cost grows faster than the op's own, this says with what."""
    assumes: str = ""
    """This is a condition on the operands, without which it differs from the op."""
    drops: str = ""
    """PyTorch raises an error unless this holds, and the rewrite does not."""
    note: str = ""
    """This says what the rewrite does where PyTorch leaves the result open."""

    @property
    def name(self) -> str:
        return self.rule.function.__name__

    @property
    def description(self) -> str:
        return replacement_in_words(self.rule.function)


def replacement_in_words(function: Callable[..., Any]) -> str:
    """The first line of a rewrite's docstring continues the words "is replaced with"."""
    sentence = (inspect.getdoc(function) or "").partition("\n")[0].rstrip(".")
    return sentence if sentence.startswith("PyTorch") else sentence[0].lower() + sentence[1:]


ALL_REWRITES: list[DeclaredRewrite] = []


def rewrite(
    ops: str = "",
    *,
    rank: Rank | None = None,
    takes: Takes = "",
    **remarks: str,
) -> Callable[[Function], Function]:
    """Register a rewrite for ops such as "sort var.correction"."""
    if rank is None:
        rank = Rank.FOR_THE_OP if ops else Rank.FOR_ANY_OP

    def register(function: Function) -> Function:
        ALL_REWRITES.append(
            DeclaredRewrite(Rule(function, takes), tuple(ops.split()), rank, **remarks)
        )
        return function

    return register


def in_all_ranks(ops: str) -> str:
    """Spell out "avg_pool{}d" as "avg_pool1d avg_pool2d avg_pool3d"."""
    return " ".join(ops.replace("{}", rank) for rank in "123")


def rewrites_for(op: str) -> list[DeclaredRewrite]:
    """`op` is as in "aten.sort.default". Within a rank, they come as their file has them."""
    _, _, overload = op.partition(".")
    names = {overload, overload.partition(".")[0]}
    suitable = (each for each in ALL_REWRITES if not each.ops or names.intersection(each.ops))
    return sorted(suitable, key=lambda each: (each.rank, not each.ops))
