"""The files of a run, and the records in them.

Released runs must always open: give a new field a default, and never rename or remove one.
Any other change needs a new `VERSION` and a migration in the reader.
"""

from dataclasses import dataclass, field
from typing import Any

from mlirinspect.records.failure import Diagnostic, Failure
from mlirinspect.records.options import LoweringOptions
from mlirinspect.records.pipeline import Pipeline
from mlirinspect.records.sizes import Padding, Sizes
from mlirinspect.records.values import Range

FORMAT = "mlirinspect-run"
VERSION = 1
BYTECODE_MAGIC = b"ML\xefR"

MANIFEST = "run.json"
STEPS = "steps.jsonl"
SNAPSHOTS = "snapshots"
SOURCE = "source.mlirbc"
PROGRAM = "program.private.pt2"
"""A recorded call or a fix keeps the exported program, with its weights and example inputs."""
ORIGINAL = "original.private"
"""A fix of IR or of ONNX keeps that, with its weights: as MLIR's bytecode, or as an ONNX file."""
ORIGINS = "origins.json.zst"
FINDINGS = "findings.json"
REPROS = "repros"
INPUTS = "inputs.npz"
EXPECTED = "expected.npz"
PRIVATE_CHECK = "check.private.json"
"""This has the check whole. In the findings it lacks the values of the model's outputs."""
COUNTEREXAMPLE = "counterexample.npz"
COUNTEREXAMPLE_EXPECTED = "counterexample-expected.npz"
WORKAROUNDS = "workarounds.py"
REPORT = "report.html"
LOCK = ".lock"
INCOMING = ".incoming"
"""The files of a change wait here while it is swapped in. They go before those of the run."""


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
    """The pipeline is kept as written, with all its stages, for when the run is lowered again."""
    options: LoweringOptions
    plan: Pipeline | None = None
    """The plan has the stages to go through, as single passes. A failed import has none."""
    complete: bool = False
    failure: Failure | None = None
    given: dict[str, Any] = field(default_factory=dict)
    """The command of a later run repeats these options of the import and the pipeline."""
    checked_with: dict[str, Any] = field(default_factory=dict)
    """A check had these options of its own, such as `rtol` and the name of `inputs`."""
    has_weights: bool = True
    notes: tuple[str, ...] = ()
    """These notes are on the source, so they hold for a later run of it too."""
    toolchain_notes: tuple[str, ...] = ()
    compiler: str = ""
    """The toolchain that ran the passes had this fingerprint."""
    source_checksum: int | None = None
    recorded_by: str = ""
    """If the run goes back to a recorded call, this is the `record` command."""
    reached: str = ""
    """A recorded call that succeeded has no steps, and this is the stage that it returned."""
    unproved: tuple[str, ...] = ()
    """These say what a check or a fix set out to show, and has not shown."""
    input_ranges: dict[str, Range | None] = field(default_factory=dict)
    """The source knew these, and a later check of the run does not have it at hand."""
    padding: Padding = ()
    """A workaround has padded these axes of the results."""
    rewritten: bool = False
    """The IR has workarounds in it, so it is no reference for the original model."""
    sizes: Sizes | None = None
    """The IR has a static function for each of these sizes."""


@dataclass(frozen=True)
class StepRecord:
    index: int
    stage: str
    pass_name: str | None
    pass_text: str | None
    """The text has the pass's nesting and options, as in `func.func(cse)`."""
    seconds: float
    snapshot: str
    """This names a file in `snapshots/`. A pass that left no IR repeats the one that went in."""
    changed: bool
    op_counts: dict[str, int]
    diagnostics: tuple[Diagnostic, ...] = ()
    diagnostics_dropped: int = 0
    failed: bool = False

    @property
    def ops(self) -> int:
        return sum(self.op_counts.values())
