"""What every kind of source can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path

from mlirinspect.failure import Failure
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.run import Provenance
from mlirinspect.toolchain import Toolchain


@dataclass(frozen=True)
class Imported:
    provenance: Provenance = field(default_factory=Provenance)
    versions: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    failure: Failure | None = None
    broken_ir: str | None = None
    """What the importer made, if that is what failed."""


class Source(ABC):
    name: str
    """Names the run."""
    description: str
    """As the user would write it, without absolute paths."""
    is_model = False
    embedded_pipeline: str | None = None

    @abstractmethod
    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        """Store the source as bytecode, with each op labelled as an origin."""
