"""The files of a run, and the records in them.

Released runs must always open: give a new field a default, and never rename or remove one.
Any other change needs a new `VERSION` and a migration in the reader.
"""

from dataclasses import dataclass, field
from typing import Any

from mlirinspect.records.failure import Diagnostic, Failure
from mlirinspect.records.options import LoweringOptions
from mlirinspect.records.pipeline import Pipeline

FORMAT = "mlirinspect-run"
VERSION = 1
BYTECODE_MAGIC = b"ML\xefR"

MANIFEST = "run.json"
STEPS = "steps.jsonl"
SNAPSHOTS = "snapshots"
SOURCE = "source.mlirbc"
PROGRAM = "program.private.pt2"
"""Of a recorded call: the exported program, with the model's weights and example inputs."""
ORIGINS = "origins.json.zst"
FINDINGS = "findings.json"
REPROS = "repros"
INPUTS = "inputs.npz"
EXPECTED = "expected.npz"
WORKAROUNDS = "workarounds.py"
REPORT = "report.html"
LOCK = ".lock"
INCOMING = ".incoming"
"""Holds the files of a change that is being swapped in. They go before those of the run."""


@dataclass(frozen=True)
class Manifest:
    format: str
    version: int
    name: str
    source: str
    command: str
    created: str
    versions: dict[str, str]
    pipeline: Pipeline
    """As written, with all its stages: what is reused when the run is lowered again."""
    options: LoweringOptions
    plan: Pipeline | None = None
    """The stages to go through, expanded into single passes. None if the import failed."""
    complete: bool = False
    failure: Failure | None = None
    given: dict[str, Any] = field(default_factory=dict)
    """The options of the import and the pipeline's name, for the command of a later run."""
    checked_with: dict[str, Any] = field(default_factory=dict)
    """The options of a check: `rtol`, `atol`, and the name of `inputs`."""
    has_weights: bool = True
    notes: tuple[str, ...] = ()
    """On the source. They hold for a later run of it too."""
    toolchain_notes: tuple[str, ...] = ()
    compiler: str = ""
    """The fingerprint of the toolchain that ran the passes."""
    source_checksum: int | None = None
    recorded_by: str = ""
    """The `record` command, if the run goes back to a recorded call."""
    reached: str = ""
    """For a recorded call that succeeded and has no steps: the stage that it returned."""


@dataclass(frozen=True)
class StepRecord:
    index: int
    stage: str
    pass_name: str | None
    pass_text: str | None
    """With its nesting and options, as in `func.func(cse)`."""
    seconds: float
    snapshot: str
    """A file name in `snapshots/`. A pass that left no IR repeats the snapshot that went in."""
    changed: bool
    op_counts: dict[str, int]
    diagnostics: tuple[Diagnostic, ...] = ()
    diagnostics_dropped: int = 0
    failed: bool = False

    @property
    def ops(self) -> int:
        return sum(self.op_counts.values())
