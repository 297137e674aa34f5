"""What `fix` did to a model, and what it could not do."""

from dataclasses import dataclass, field

from mlirinspect.errors import unknown
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.records.options import flags_for

ALLOWANCES = {
    "static": "give dynamic dimensions the example's sizes",
    "narrow": "compute a 64-bit op in 32 bits",
    "assumptions": "accept workarounds that are right only for some values",
}
"""The changes that `fix` makes only if the user allows them."""


@dataclass(frozen=True)
class FixRequest:
    """The options that `fix` has beyond the shared ones."""

    allow: tuple[str, ...] = ()
    run_model: bool = True
    check: CheckRequest = field(default_factory=CheckRequest)

    def __post_init__(self) -> None:
        for each in self.allow:
            if each not in ALLOWANCES:
                raise unknown("value of --allow", each, ALLOWANCES)

    @property
    def flags(self) -> list[str]:
        own = {"allow": self.allow, "no_run": not self.run_model or None}
        return list(flags_for(own | self.check.options))


@dataclass(frozen=True)
class Place:
    """A line of the model's Python, and the layer that ran it."""

    file: str
    line: int
    source: str = ""
    module: str | None = None


@dataclass(frozen=True)
class Cost:
    ops: int
    largest_tensor: int
    """In elements."""


@dataclass(frozen=True)
class Workaround:
    kind: str
    """One of: option, decomposition, rewrite, interface."""
    op: str
    """What was replaced."""
    replacement: str
    """In words."""
    functions: tuple[str, ...] = ()
    """Its functions in `workarounds.py`: its own, then those for the ops that it brings in."""
    problem: str = ""
    """What went wrong without it."""
    places: tuple[Place, ...] = ()
    count: int = 1
    before: Cost | None = None
    """Like `after`, of the costliest place."""
    after: Cost | None = None
    quadratic: str = ""
    """What its cost grows with, if that is faster than the op's own."""
    checked_on: tuple[str, ...] = ()
    """The inputs on which the op alone gave PyTorch's values."""
    max_abs_error: float = 0.0
    extremes: tuple[str, ...] = ()
    """More inputs on which it was within tolerance, which `max_abs_error` does not cover."""
    assumptions: tuple[str, ...] = ()
    """It is right only if these hold. The user has allowed that."""
    dropped_checks: tuple[str, ...] = ()
    """PyTorch raises an error if one of these fails, and the compiled model does not."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Attempt:
    proposal: str
    outcome: str
    assumptions: tuple[str, ...] = ()
    """If there are any, the proposal works under them, and `--allow assumptions` accepts it."""


@dataclass(frozen=True)
class Unfixed:
    """A call that still fails."""

    op: str
    arguments: str
    problem: str
    places: tuple[Place, ...] = ()
    tried: tuple[Attempt, ...] = ()


@dataclass(frozen=True)
class Fix:
    workarounds: tuple[Workaround, ...] = ()
    unfixed: tuple[Unfixed, ...] = ()
    checked_on: tuple[str, ...] = ()
    """The inputs on which the whole model, compiled, gave PyTorch's values."""
    notes: tuple[str, ...] = ()
    script: str | None = None
    """Relative to the run."""
    script_digest: str = ""
    """Tells the script as it was written from one that the user has edited."""
