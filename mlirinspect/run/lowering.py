"""What a diagnosis needs to know of a lowering, whether or not that is stored as a run."""

from dataclasses import dataclass
from pathlib import Path

from mlirinspect.records.failure import Failure
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.run.format import Manifest, StepRecord
from mlirinspect.run.reader import Run


@dataclass(frozen=True)
class Lowering:
    manifest: Manifest
    source_file: Path
    origins: tuple[Origin, ...]
    first_stage: str
    """The source is at this stage."""
    steps: tuple[StepRecord, ...] = ()
    """If the steps were captured, their times set the limits of experiments."""

    @classmethod
    def of(cls, run: Run) -> "Lowering":
        first_stage = run.steps[0].stage if run.steps else SOURCE_STAGE
        return cls(run.manifest, run.source_file, run.origins, first_stage, run.steps)

    @property
    def failure(self) -> Failure | None:
        return self.manifest.failure
