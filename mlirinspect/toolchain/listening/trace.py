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
    """The address tells apart the ops that exist at one time. A later op may get the same one."""


@dataclass
class PatternAttempt:
    """One pattern, tried on one op."""

    op: OpRef
    pattern: str
    in_conversion: bool
    """The pattern belongs to a dialect conversion, and not to a greedy rewrite."""
    applied: bool = False
    said: list[str] = field(default_factory=list)
    made: list[OpRef] = field(default_factory=list)
    """The pattern created these ops, even if it then failed and they were taken back."""


@dataclass(frozen=True)
class PassTrace:
    pass_: Pass
    attempts: tuple[PatternAttempt, ...] = ()
    """The attempts are in the order in which they began."""
    failed: bool = False
    deaf: str = ""
    """If set, this says why only the names of each attempt's op and pattern are known."""


def pattern_name(cpp_class: str) -> str:
    """Spell a class as the compiler's source does, so that it can be searched for there."""
    return _NAMESPACE.sub("", _FUNCTION_PATTERN.sub(r"FnPattern<\1>", cpp_class)).replace(" >", ">")
