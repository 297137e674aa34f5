"""What diagnosis finds. The terminal, the JSON output and the report are three views of it."""

from dataclasses import dataclass, field

from mlirinspect.failure import Failure, Kind
from mlirinspect.origin import Origin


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
    """One of: repro, torch, python, lit, issue."""
    path: str
    """Relative to the run, with forward slashes."""
    command: str = ""
    """Replays the file from inside its folder."""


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

    @property
    def kind(self) -> Kind:
        return self.failure.kind

    @property
    def pass_name(self) -> str | None:
        return self.failure.pass_name

    @property
    def repro(self) -> str | None:
        """The path of `repro.mlir`, relative to the run."""
        return next((file.path for file in self.files if file.role == "repro"), None)

    @property
    def explanation(self) -> tuple[str, ...]:
        """The variants that lower, as sentences: "fails with si64; lowers with si32 and f32"."""
        lowering: dict[str, list[str]] = {}
        for variant in self.variants:
            if variant.lowers:
                lowering.setdefault(variant.before, []).append(variant.after)
        return tuple(
            f"fails with {before}; lowers with {_listed(afters)}"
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


def _listed(words: list[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
