"""What every kind of source can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mlirinspect.failure import Failure, Kind
from mlirinspect.origin import Frame, with_public_paths
from mlirinspect.pipeline import Pass, Pipeline
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.run import Provenance
from mlirinspect.toolchain import PassResult, Toolchain
from mlirinspect.toolchain.base import MAX_MESSAGE_CHARS

NO_WEIGHTS = (
    "the weights are missing: passes that read their values may act otherwise with the real "
    "ones, and the result cannot be run"
)


class CannotEvaluate(Exception):
    """PyTorch has no such op, or refuses these operands."""


@dataclass(frozen=True)
class LoggedPasses:
    """Passes that ran elsewhere, and are only recorded here."""

    steps: Iterable[tuple[Pass | None, PassResult]]
    plan: Pipeline
    """What repeats the failure on the stored source. It has no stages if nothing can."""
    complete: bool


@dataclass(frozen=True)
class Imported:
    provenance: Provenance = field(default_factory=Provenance)
    versions: dict[str, str] = field(default_factory=dict)
    has_weights: bool = True
    notes: tuple[str, ...] = ()
    failure: Failure | None = None
    broken_ir: str | None = None
    """What the importer made, if that is what failed."""
    logged: LoggedPasses | None = None


class Source(ABC):
    name: str
    """Names the run."""
    description: str
    """As the user would write it, without absolute paths."""
    embedded_pipeline: str | None = None

    @abstractmethod
    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        """Store the source as bytecode, with each op labelled as an origin."""

    def release(self) -> None:  # noqa: B027
        """Let go of what `load` kept in memory, before the compiler needs the room."""


def import_failure(error: Exception, frames: Iterable[Frame] = ()) -> Failure:
    message, _, rest = with_public_paths(str(error).strip()[:MAX_MESSAGE_CHARS]).partition("\n")
    return Failure(
        Kind.IMPORT, f"{type(error).__name__}: {message}", detail=rest.strip(), frames=tuple(frames)
    )
