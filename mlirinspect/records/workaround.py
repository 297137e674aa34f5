"""What `fix` did to a model, and what it could not do."""

from dataclasses import dataclass, field

from mlirinspect.errors import unknown
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.records.options import flags_for
from mlirinspect.records.sizes import Sizes

ALLOWANCES = {
    "static": "give dynamic dimensions the example's sizes",
    "narrow": "compute a 64-bit op in 32 bits",
    "interface": "pass complex tensors as real pairs and numbers as tensors, and pad results",
    "assumptions": "accept workarounds that are right only for some values",
}
"""`fix` makes these changes only if the user allows them."""


@dataclass(frozen=True)
class FixRequest:
    """The options that `fix` has beyond the shared ones."""

    allow: tuple[str, ...] = ()
    run_model: bool = True
    check: CheckRequest = field(default_factory=CheckRequest)
    sizes: Sizes | None = None

    def __post_init__(self) -> None:
        for each in self.allow:
            if each not in ALLOWANCES:
                raise unknown("value of --allow", each, ALLOWANCES)

    @property
    def flags(self) -> list[str]:
        own = {
            "sizes": self.sizes and self.sizes.option,
            "allow": self.allow,
            "no_run": not self.run_model or None,
        }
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
    """The largest tensor has this many elements."""


@dataclass(frozen=True)
class Workaround:
    kind: str
    """The kind is `option`, `decomposition`, `rewrite` or `interface`."""
    op: str
    """This names what was replaced."""
    replacement: str
    """The replacement is described in words."""
    functions: tuple[str, ...] = ()
    """`workarounds.py` has these functions for it: its own, then those for the ops it brings in."""
    problem: str = ""
    """This says what went wrong without the workaround."""
    places: tuple[Place, ...] = ()
    count: int = 1
    before: Cost | None = None
    """Both `before` and `after` are measured at the costliest place."""
    after: Cost | None = None
    quadratic: str = ""
    """If the workaround's cost grows faster than the op's own, this says with what."""
    checked_on: tuple[str, ...] = ()
    """On these inputs, the op alone gave PyTorch's values."""
    max_abs_error: float = 0.0
    extremes: tuple[str, ...] = ()
    """The op was within tolerance on these inputs too, which `max_abs_error` does not cover."""
    assumptions: tuple[str, ...] = ()
    """The workaround is right only if these hold. The user has allowed that."""
    dropped_checks: tuple[str, ...] = ()
    """PyTorch raises an error if one of these fails, and the compiled model does not."""
    notes: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    """The compiler's patterns gave these reasons for declining the op. `problem` is its message."""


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
    """On these inputs, the whole compiled model gave PyTorch's values."""
    notes: tuple[str, ...] = ()
    script: str | None = None
    """The path of the script is relative to the run."""
    script_digest: str = ""
    """The digest tells the script as it was written from one that the user has edited."""


class NoGraph(Exception):
    """The model has no graph to rewrite. The message says why, as a whole sentence."""

    def __init__(self, message: str, *unfixed: Unfixed) -> None:
        super().__init__(message)
        self.fix = Fix(unfixed=unfixed, notes=(message,))
