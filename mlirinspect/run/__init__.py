"""The run folder: its format, its reader, and the one store that changes it."""

from mlirinspect.run.format import Manifest, StepRecord
from mlirinspect.run.reader import Run, Step, is_run

__all__ = ["Manifest", "Run", "Step", "StepRecord", "is_run"]
