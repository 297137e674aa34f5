"""What the patterns of a pass did, however that was found out."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from mlirinspect.process.protocol import TaskError
from mlirinspect.records.pipeline import Pass

_NAMESPACE = re.compile(r"(?:\b\w+|\{anonymous\}|\(anonymous namespace\))::")
_FUNCTION_PATTERN = re.compile(r"RewritePatternSet::add<([\w:]+)>.*::FnPattern")


class Deaf(TaskError):
    """A way of listening does not work here. The argument says why."""


class OpRef(NamedTuple):
    name: str
    address: int
    """Tells apart the ops that exist at one time. A later op may get the same."""


@dataclass
class Attempt:
    """One pattern, tried on one op."""

    op: OpRef
    pattern: str
    in_conversion: bool
    """It belongs to a dialect conversion, and not to a greedy rewrite."""
    applied: bool = False
    said: list[str] = field(default_factory=list)
    made: list[OpRef] = field(default_factory=list)
    """Also if it then failed, and they were taken back."""


@dataclass(frozen=True)
class PassTrace:
    pass_: Pass
    attempts: tuple[Attempt, ...] = ()
    """In the order in which they began."""
    failed: bool = False
    deaf: str = ""
    """If set, why no more is known of an attempt than the names of its op and its pattern."""


def pattern_name(cpp_class: str) -> str:
    """As it is written in the compiler's source, so that it can be searched for there."""
    return _NAMESPACE.sub("", _FUNCTION_PATTERN.sub(r"FnPattern<\1>", cpp_class)).replace(" >", ">")
