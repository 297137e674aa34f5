"""What every kind of source can do."""

from abc import ABC, abstractmethod
from pathlib import Path

from mlirinspect.importing.result import Imported
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.toolchain import Toolchain

NO_WEIGHTS = (
    "the weights are missing: passes that read their values may act otherwise with the real "
    "ones, and the result cannot be run"
)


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
