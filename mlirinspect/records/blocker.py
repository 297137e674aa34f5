"""One cause of failure, and all that is known about it."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline.target import lacking_in
from mlirinspect.records.root_cause import RootCause
from mlirinspect.records.upstream import CheckoutLine, Upstream
from mlirinspect.records.values import Mismatch
from mlirinspect.wording import joined

E2E_TEST = "e2e_test.py"
ROLES = (
    *("repro", "torch", "dispatch", "shell", "python", "lit", E2E_TEST, "filecheck"),
    *("issue", "inputs", "expected", "draft"),
)
NO_WORDS = "the pattern failed without saying why"


@dataclass(frozen=True)
class Variant:
    """A repro with one thing changed, and whether that made it lower."""

    aspect: str
    """The variant differs in its `element type`, `sizes`, `rank` or `constant`."""
    before: str
    after: str
    lowers: bool


@dataclass(frozen=True)
class Reason:
    """What a rewrite pattern said when it declined the culprit."""

    text: str
    pattern: str
    """The pattern goes by its C++ class, without namespaces. This is empty if it has no name."""
    file: str | None = None
    """The C++ that gave the reason is in this file of torch-mlir's checkout, if that is certain."""
    line: int | None = None
    url: str | None = None
    doubt: str = ""
    """If a checkout was searched in vain, this says why there is no line."""
    candidates: tuple[CheckoutLine, ...] = ()
    """These lines are worth reading if `line` is in doubt, or only passes on a failure."""

    @property
    def cpp_line(self) -> CheckoutLine | None:
        return CheckoutLine(self.file, self.line, self.url) if self.file else None

    def __str__(self) -> str:
        return f"{self.text} ({self.pattern})" if self.pattern else self.text


@dataclass(frozen=True)
class ReproFile:
    """A file of a blocker's folder. All but a draft were replayed, and failed the same way."""

    role: str
    """The role is one of `ROLES`, in whose order a blocker lists its files."""
    path: str
    """The path is relative to the run, with forward slashes."""
    command: str = ""
    """This command replays the file from inside its folder."""
    private: bool = False
    """A private file holds the model's real weights, or values that were computed from them."""
    digest: str = ""
    """The file had this digest when it was written.

    With another, it was edited and is the user's.
    """


@dataclass(frozen=True)
class Blocker:
    """One cause of failure, with every place where it occurs."""

    op: str
    """The culprit has this name as it enters the failing pass."""
    failure: Failure
    count: int
    """The blocker occurs in this many places. A place is an imported op."""
    origins: tuple[Origin, ...]
    """The blocker's places come first, and after them the ops that it fails only together with."""
    confirmed: bool = False
    """The op fails in place, and its repro failed the same way in a fresh process."""
    types: str = ""
    """The culprit has these operand and result types."""
    conditions: tuple[str, ...] = ()
    """Conditions say which operands are dynamic or not constant.

    They tell apart the blockers of one signature.
    """
    together_with: tuple[str, ...] = ()
    """The culprit does not fail without these other ops."""
    fed_by: tuple[str, ...] = ()
    """These producers are blockers themselves, so arguments stand in for them."""
    other_pipelines: dict[str, bool] = field(default_factory=dict)
    """Each other pipeline is True if it lowers the op, and absent if it could not be tried."""
    backtrace: tuple[str, ...] = ()
    debug_commands: dict[str, str] = field(default_factory=dict)
    """For a crash or hang, each debugger has a command that replays it from the repro's folder."""
    variants: tuple[Variant, ...] = ()
    files: tuple[ReproFile, ...] = ()
    notes: tuple[str, ...] = ()
    mismatch: Mismatch | None = None
    ops: int = 0
    """This many ops fail, if they were counted.

    One place can become several ops, and several one.
    """
    reasons: tuple[Reason, ...] | None = None
    """The reasons are empty if no pattern for the op was tried, and None if that is unknown.

    It is unknown after a crash, for one.
    """
    made_by: tuple[str, ...] = ()
    """These decompositions and patterns turned what the user wrote into the culprit."""
    root_causes: tuple[RootCause, ...] = ()
    """The blocker is gone if the source lacks any one of these properties."""
    advised_options: dict[str, int | str] = field(default_factory=dict)
    """These options were seen to help, such as an `opset` for ONNX or a pass to `skip`."""
    upstream: Upstream | None = None
    """This is known only with a checkout of torch-mlir."""

    @property
    def places(self) -> tuple[Origin, ...]:
        return self.origins[: self.count]

    @property
    def title(self) -> str:
        """Name the op, with the operator inside it if it is a `torch.operator`."""
        return next((each.title for each in self.origins[:1] if each.op == self.op), self.op)

    @property
    def kind(self) -> Kind:
        return self.failure.kind

    @property
    def pass_name(self) -> str | None:
        return self.failure.pass_name

    @property
    def cause(self) -> Hashable:
        """The cause is equal for all places of one blocker, in any run."""
        # Whatever ops need a profile that the target lacks, they fail for one reason.
        return self.lacking or (self.title, self.failure.signature, self.conditions)

    @property
    def lacking(self) -> tuple[str, ...]:
        """Name the profiles or extensions of TOSA that the op needs, and the target lacks."""
        return lacking_in(self.failure.message)

    def with_note(self, note: str) -> "Blocker":
        return replace(self, notes=(*self.notes, note))

    @property
    def repro(self) -> str | None:
        """Return the path of `repro.mlir`, relative to the run."""
        return next((file.path for file in self.files if file.role == "repro"), None)

    @property
    def private(self) -> bool:
        """A blocker is private if its repro needs real weights, and so must not be shared."""
        return any(file.private for file in self.files)

    @property
    def explanation(self) -> tuple[str, ...]:
        """Word the variants that lower, as in "fails with si64; lowers with si32 and f32"."""
        lowering: dict[str, list[str]] = {}
        for variant in self.variants:
            if variant.lowers:
                lowering.setdefault(variant.before, []).append(variant.after)
        return tuple(
            f"fails with {before}; lowers with {joined(afters)}"
            for before, afters in lowering.items()
        )
