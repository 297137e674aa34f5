"""What diagnosis finds. The terminal, the JSON output and the report are three views of it."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import Origin
from mlirinspect.wording import joined


@dataclass(frozen=True)
class Variant:
    """A repro with one thing changed, and whether that made it lower."""

    aspect: str
    """One of: element type, sizes, rank, constant."""
    before: str
    after: str
    lowers: bool


@dataclass(frozen=True)
class ReproFile:
    """A file of a blocker's folder that was replayed and failed the same way."""

    role: str
    """One of: repro, torch, python, lit, issue, inputs, expected."""
    path: str
    """Relative to the run, with forward slashes."""
    command: str = ""
    """Replays the file from inside its folder."""


@dataclass(frozen=True)
class Sample:
    """One element of a compared value. As text, since JSON has no NaN, infinity or complex."""

    index: tuple[int, ...]
    expected: str
    actual: str
    matches: bool


@dataclass(frozen=True)
class Comparison:
    """A value of the compiled code against PyTorch's."""

    name: str
    expected_type: str
    """As in `float32[2, 5]`."""
    actual_type: str
    problem: str | None = None
    """None if they match, or else one of: shape, dtype, nan, infinity, values."""
    elements: int = 0
    wrong: int = 0
    max_abs_error: float = 0.0
    """Like `max_rel_error`, over the elements that are finite on both sides."""
    max_rel_error: float = 0.0
    rtol: float = 0.0
    atol: float = 0.0
    samples: tuple[Sample, ...] = ()
    """The elements that are furthest off, the worst first."""

    @property
    def matches(self) -> bool:
        return self.problem is None

    @property
    def worst(self) -> tuple[str, ...]:
        """A few wrong elements, as in "[0, 1] is -0.2, not 0.8"."""
        wrong = [each for each in self.samples if not each.matches][:3]
        return tuple(f"{list(each.index)} is {each.actual}, not {each.expected}" for each in wrong)

    @property
    def summary(self) -> str:
        if self.problem in ("shape", "dtype"):
            return f"is {self.actual_type}, not {self.expected_type}"
        error = f"off by up to {self.max_abs_error:.3g}"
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
    """All that has built up so far. NaN, or a wrong shape, counts as `WORST_ERROR`."""
    own_error: float
    """What this op adds: against PyTorch's result for the same operands."""


WORST_ERROR = 1e12


@dataclass(frozen=True)
class Mismatch:
    """What a blocker of kind `mismatch` knows beyond other blockers."""

    how: str
    """One of: alone, magnified (a later op makes its small error large), together."""
    values: Comparison
    """The result of the repro."""
    magnified_by: Origin | None = None
    stages: tuple[str, ...] = ()
    """The stages that no experiment cleared. With just one, it is the stage at fault."""
    evidence: tuple[str, ...] = ()
    """The experiments behind the stage and the pass, a sentence each."""


@dataclass(frozen=True)
class Check:
    """The compiled model against PyTorch."""

    outputs: tuple[Comparison, ...] = ()
    """Empty if the compiled code did not return."""
    errors: tuple[ErrorPoint, ...] = ()
    """After a mismatch, the error along the model, in the order of its ops."""
    notes: tuple[str, ...] = ()
    model_runs: float = 1.0
    """How many ops were compiled and run, search included, in multiples of the model's."""
    experiments: int = 0


@dataclass(frozen=True)
class Blocker:
    """One cause of failure, with every place where it occurs."""

    op: str
    """The culprit as it enters the failing pass."""
    failure: Failure
    count: int
    origins: tuple[Origin, ...]
    """Of every place, the culprit's first; where ops fail only together, of each op."""
    confirmed: bool = False
    """The op fails in place, and its repro failed the same way in a fresh process."""
    types: str = ""
    """The culprit's operand and result types."""
    conditions: tuple[str, ...] = ()
    """Which operands are dynamic or not constant: what parts blockers with one signature."""
    together_with: tuple[str, ...] = ()
    """The other ops without which the culprit does not fail."""
    fed_by: tuple[str, ...] = ()
    """Producers that are blockers themselves, and that arguments stand in for."""
    other_pipelines: dict[str, bool] = field(default_factory=dict)
    """Whether each of the other pipelines lowers it. One that could not be tried is absent."""
    backtrace: tuple[str, ...] = ()
    debug_commands: dict[str, str] = field(default_factory=dict)
    """For a crash or hang: by debugger, a command that replays it from the repro's folder."""
    variants: tuple[Variant, ...] = ()
    files: tuple[ReproFile, ...] = ()
    notes: tuple[str, ...] = ()
    mismatch: Mismatch | None = None

    @property
    def kind(self) -> Kind:
        return self.failure.kind

    @property
    def pass_name(self) -> str | None:
        return self.failure.pass_name

    @property
    def cause(self) -> Hashable:
        """Equal for the places of one blocker, in any run."""
        return self.op, self.failure.signature, self.conditions

    def with_note(self, note: str) -> "Blocker":
        return replace(self, notes=(*self.notes, note))

    @property
    def repro(self) -> str | None:
        """The path of `repro.mlir`, relative to the run."""
        return next((file.path for file in self.files if file.role == "repro"), None)

    @property
    def elsewhere(self) -> dict[str, str]:
        """`other_pipelines` in words."""
        yes, no = ("is right", "is wrong too") if self.mismatch else ("lowers it", "fails too")
        return {name: yes if good else no for name, good in self.other_pipelines.items()}

    @property
    def explanation(self) -> tuple[str, ...]:
        """The variants that lower, as sentences: "fails with si64; lowers with si32 and f32"."""
        lowering: dict[str, list[str]] = {}
        for variant in self.variants:
            if variant.lowers:
                lowering.setdefault(variant.before, []).append(variant.after)
        return tuple(
            f"fails with {before}; lowers with {joined(afters)}"
            for before, afters in lowering.items()
        )


@dataclass(frozen=True)
class Findings:
    """The blockers of a run, the one that stopped it first."""

    blockers: tuple[Blocker, ...] = ()
    flaky: bool = False
    """The failure did not repeat."""
    untried: tuple[str, ...] = ()
    """What the search left undone, and why. Empty if the list is whole."""
    check: Check | None = None
    """Only if the lowered model was run."""
