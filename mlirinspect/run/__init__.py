"""The run folder: its format, its writer and its reader. docs/run-format.md describes it."""

from mlirinspect.run.files import write_atomically
from mlirinspect.run.format import Manifest, StepRecord
from mlirinspect.run.reader import Run, Step, is_run
from mlirinspect.run.writer import RunWriter, amend_manifest, save_findings

__all__ = [
    "Manifest",
    "Run",
    "RunWriter",
    "Step",
    "StepRecord",
    "amend_manifest",
    "is_run",
    "save_findings",
    "write_atomically",
]
