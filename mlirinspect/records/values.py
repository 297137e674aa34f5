"""How the values of compiled code compare with those of the reference, which is mostly PyTorch."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import ROUND_UP, Context
from typing import Any, NamedTuple

from mlirinspect.records.origin import Origin

PYTORCH = "PyTorch"
Range = tuple[int | float, int | float]
"""A range has the least and the greatest value that an input takes."""


BreakTies = Callable[[Any, float, Callable[[Any], Any]], Any]
"""Given a quantiser's operand, its step and the quantiser itself, this gives the operand to use."""


class Rounding(NamedTuple):
    """One way for a reference to give another result that is just as right."""

    seed: int
    steps: int = 2
    """A float32 may move by this many steps in its last place."""
    varies_choices: bool = False
    """What the reference leaves open, such as the order of ties, comes out otherwise."""
    break_ties: BreakTies | None = None
    approximates: bool = False
    """The reference is ONNX Runtime, whose `sigmoid` and `erf` are exact only at unit scale."""

    @classmethod
    def thorough(cls, seed: int) -> "Rounding":
        """Make a rounding that goes further than a compiler would."""
        return cls(seed, 96, varies_choices=True)

    @property
    def is_thorough(self) -> bool:
        return self._replace(break_ties=None, approximates=False) == self.thorough(self.seed)

    def most_steps(self, is_half: bool) -> int:
        return min(self.steps, 1) if is_half else self.steps


@dataclass(frozen=True)
class Sample:
    """One element of a compared value. It is text, since JSON has no NaN, infinity or complex."""

    index: tuple[int, ...]
    expected: str
    actual: str
    matches: bool


@dataclass(frozen=True)
class Comparison:
    """A value of the compiled code against the reference's."""

    name: str
    expected_type: str
    """A type is written as in `float32[2, 5]`."""
    actual_type: str
    problem: str | None = None
    """The problem is `shape`, `dtype`, `nan`, `infinity` or `values`, or None for a match."""
    elements: int = 0
    wrong: int = 0
    max_abs_error: float = 0.0
    """This and `max_rel_error` cover only the elements that are finite on both sides."""
    max_rel_error: float = 0.0
    rtol: float = 0.0
    atol: float = 0.0
    samples: tuple[Sample, ...] = ()
    """The samples are the elements that are furthest off, the worst first."""

    @property
    def matches(self) -> bool:
        return self.problem is None

    @property
    def worst(self) -> tuple[str, ...]:
        """Word a few wrong elements, as in "[0, 1] is -0.2, not 0.8"."""
        wrong = [each for each in self.samples if not each.matches][:3]
        return tuple(f"{list(each.index)} is {each.actual}, not {each.expected}" for each in wrong)

    @property
    def summary(self) -> str:
        if self.problem in ("shape", "dtype"):
            return f"is {self.actual_type}, not {self.expected_type}"
        error = f"off by up to {_roughly(self.max_abs_error):g}"
        if self.matches:
            return error if self.max_abs_error else "equal"
        how = {"nan": "NaN on one side only", "infinity": "infinities that differ"}
        wrong = f"{self.wrong:,} of {self.elements:,} values wrong"
        return f"has {wrong}, {how.get(self.problem or '', error)}"


@dataclass(frozen=True)
class ErrorPoint:
    """The error of one op's results, in multiples of the tolerance: above 1 is wrong."""

    origin: int
    error: float
    """This much error has built up so far. NaN, or a wrong shape, counts as `WORST_ERROR`."""
    own_error: float
    """The op itself adds this error, measured against PyTorch's result for the same operands."""


WORST_ERROR = 1e12


@dataclass(frozen=True)
class Mismatch:
    """What a blocker of kind `mismatch` knows beyond other blockers."""

    how: str
    """The op is wrong `alone`, or `together` with others, or `magnified` by a later op.

    A magnified error is a small one that the later op makes large.
    """
    values: Comparison
    """The result of the repro compares with the reference's like this."""
    magnified_by: Origin | None = None
    stages: tuple[str, ...] = ()
    """No experiment cleared these stages. If there is just one, it is the stage at fault."""
    evidence: tuple[str, ...] = ()
    """Each experiment behind the stage and the pass is told in a sentence."""


@dataclass(frozen=True)
class Tried:
    """One set of inputs that the compiled model was run on."""

    name: str
    generated: bool
    matches: bool
    ranges: dict[str, Range] = field(default_factory=dict)
    """The inputs that were drawn had values within these. Any other was as in the example."""
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    unstable: int = 0
    """This many elements differed, but no more than other rounding makes the reference differ."""


@dataclass(frozen=True)
class Check:
    """The compiled model against its reference."""

    outputs: tuple[Comparison, ...] = ()
    """There are no outputs if the compiled code did not return."""
    errors: tuple[ErrorPoint, ...] = ()
    """After a mismatch, these trace the error along the model, in the order of its ops."""
    notes: tuple[str, ...] = ()
    model_runs: float = 1.0
    """The ops that were compiled and run, search included, come to this many times the model's."""
    experiments: int = 0
    reference: str = PYTORCH
    """The expected values came from this reference."""
    runtime: str = "jit"
    """The compiled model ran on this runtime."""
    tried_on: tuple[Tried, ...] = ()
    """`outputs` are for the last of these if the model went wrong, and else for the first."""
    counterexample: str | None = None
    """If generated inputs showed the fault, this file of the run has them."""
    lost_state: tuple[str, ...] = ()
    """The model changed these, and its import does not."""

    @property
    def without_values(self) -> "Check":
        """The samples of an output are computed from the user's inputs and weights."""
        outputs = (
            replace(
                each,
                samples=(),
                max_abs_error=_roughly(each.max_abs_error),
                max_rel_error=_roughly(each.max_rel_error),
            )
            for each in self.outputs
        )
        return replace(self, outputs=tuple(outputs))


def _roughly(error: float) -> float:
    """More than one digit would give away the user's value wherever the compiled code returns 0."""
    rounded = float(Context(prec=1, rounding=ROUND_UP).create_decimal(f"{error:.3g}"))
    return min(rounded, sys.float_info.max)
