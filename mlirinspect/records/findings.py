"""All that was learnt about a run after its passes, and what a diagnosis hands in to be stored."""

from dataclasses import dataclass, field

from mlirinspect.records.blocker import Blocker
from mlirinspect.records.root_cause import RootCause
from mlirinspect.records.values import Check
from mlirinspect.records.workaround import Fix


@dataclass(frozen=True)
class Findings:
    """Findings are saved in sections: the blockers with what is untried, the check, and the fix."""

    blockers: tuple[Blocker, ...] = ()
    """The blocker that stopped the run comes first."""
    flaky: bool = False
    """The failure did not repeat."""
    untried: tuple[str, ...] = ()
    """These say what the diagnosis left undone, and why. There are none if the list is whole."""
    check: Check | None = None
    """There is a check only if the lowered model was run."""
    fix: Fix | None = None
    """Only a run of `fix` has this, and its steps are those of the model with its workarounds."""
    compilers: dict[str, str] = field(default_factory=dict)
    """Each section maps to the fingerprint of the compiler that gave it."""

    @property
    def has_every_blocker(self) -> bool:
        return bool(self.blockers) and not self.untried

    @property
    def root_causes(self) -> dict[RootCause, tuple[int, ...]]:
        """Map each root cause to the indices of its blockers. The one with the most comes first."""
        found: dict[RootCause, tuple[int, ...]] = {}
        for index, blocker in enumerate(self.blockers):
            for cause in blocker.root_causes:
                found[cause] = (*found.get(cause, ()), index)
        return dict(sorted(found.items(), key=lambda each: -len(each[1])))


@dataclass(frozen=True)
class NewFile:
    """A `ReproFile` that is not stored yet."""

    role: str
    name: str
    content: bytes
    command: str = ""
    private: bool = False


@dataclass(frozen=True)
class NewBlocker:
    """A blocker with the files that its folder is to hold."""

    blocker: Blocker
    files: tuple[NewFile, ...] = ()
    is_finished: bool = False
    """No budget or interruption cut the work on the blocker short."""
    folder: str = ""
    """The blocker's folder is named after this, or else after its op."""
