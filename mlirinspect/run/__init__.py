"""The run folder: its format, its reader, and the one store that changes it."""

from mlirinspect.run.format import Manifest, StepRecord
from mlirinspect.run.reader import Run, Step, is_run
from mlirinspect.run.store import RunStore

__all__ = ["Manifest", "Run", "RunStore", "Step", "StepRecord", "is_run"]
