"""`check`: lower a model, run it, and compare it with PyTorch."""

import math
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from mlirinspect.api.open_run import open_run
from mlirinspect.diagnose.numerics.reference import Arrays, Reference, read_arrays, without_weights
from mlirinspect.errors import InputError
from mlirinspect.ir.text import dialect_of
from mlirinspect.records.options import Options, StrPath, flags_for
from mlirinspect.records.origin import public_path
from mlirinspect.records.pipeline import LLVM_STAGE
from mlirinspect.repro.checker import Criterion, check_run, load_program
from mlirinspect.repro.diagnosis import Depth
from mlirinspect.run import Run, amend_manifest, is_run
from mlirinspect.sources import EarlierRun, ModelSource, Source
from mlirinspect.toolchain import Toolchain

_SECONDS_TO_RUN = 600.0
"""LLVM's JIT takes some 100 s over resnet-50, too near the default limit for one pass."""


def check(
    source: object,
    args: Any = None,
    *,
    inputs: StrPath | Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    diagnose: bool = True,
    **options: Unpack[Options],
) -> Run:
    """Lower a model, run it, and compare each output with PyTorch's. Pin what goes wrong."""
    if options.get("no_weights"):
        raise without_weights("a model that is loaded with --no-weights")
    chosen = _chosen(source, inputs, rtol, atol)
    given = None if inputs is None else read_arrays(inputs)
    vetting = _Vetting(given, chosen.get("rtol"), chosen.get("atol"))
    with open_run("check", source, args, options, vet=vetting.vet) as opened:
        run = opened.run
        command = f"{run.manifest.command} {shlex.join(flags_for(chosen))}".strip()
        amend_manifest(run.path, command=command, checked_with=chosen)
        if run.failure and diagnose:
            opened.diagnose(Depth.REDUCE)
        elif not run.failure:
            _require_llvm_dialect(run)
            assert vetting.criterion
            seconds = options.get("timeout") or max(run.manifest.options.timeout, _SECONDS_TO_RUN)
            with opened.experiments() as experiments:
                check_run(
                    run,
                    vetting.criterion,
                    experiments,
                    opened.progress,
                    seconds=seconds,
                    pin=diagnose,
                )
    return opened.run


@dataclass
class _Vetting:
    """Gets the reference before any pass runs, so that a refusal is quick and leaves no run."""

    given: Arrays | None
    rtol: float | None
    atol: float | None
    criterion: Criterion | None = None

    def vet(self, source: Source, run: Run, toolchain: Toolchain) -> None:
        manifest, given = run.manifest, self.given
        assert manifest.plan
        ops = {origin.op for origin in run.origins}
        dialects = set(map(dialect_of, ops)) - {"builtin", "func"}
        if dialects - {"torch"} or "func.return" not in ops or not run.source_file.exists():
            raise InputError(
                f"there is no reference for {manifest.source}: it is no torch-dialect function",
                "Check the PyTorch model that it came from.",
            )
        if not manifest.has_weights:
            raise without_weights(manifest.source)
        if LLVM_STAGE in manifest.pipeline.stage_names[len(manifest.plan.stage_names) :]:
            stop = manifest.plan.stage_names[-1]
            message = f"check runs the LLVM dialect, but the lowering would stop at {stop}"
            raise InputError(message, f"Give --to {LLVM_STAGE}.")

        earlier = source.run.path if isinstance(source, EarlierRun) else None
        stored = Reference.stored_in(earlier) if earlier and given is None else None
        program = load_program(
            run, toolchain, weights=not (stored or isinstance(source, ModelSource))
        )
        if stored:
            reference = stored
        elif isinstance(source, ModelSource):
            reference = Reference.of_model(source.model, program, run, given)
        else:
            reference = Reference.of_ir(program, run, given)
        self.criterion = Criterion.choose(reference, program, self.rtol, self.atol)
        reference.store_in(run.path)


def _chosen(
    source: object, inputs: object, rtol: float | None, atol: float | None
) -> dict[str, Any]:
    """The options given, over those of an earlier check."""
    earlier = Path(source) if isinstance(source, str | os.PathLike) else None
    chosen = dict(Run(earlier).manifest.checked_with) if earlier and is_run(earlier) else {}
    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None:
            if not 0 <= value < math.inf:
                raise InputError(f"--{name} must be a number of 0 or more, not {value}")
            chosen[name] = float(value)
    if inputs is not None:
        chosen["inputs"] = public_path(str(inputs)) if isinstance(inputs, str | Path) else None
    return chosen


def _require_llvm_dialect(run: Run) -> None:
    last = [step for step in run.steps if step.suffix == ".mlir"][-1]
    if left := sorted({dialect_of(op) for op in last.op_counts} - {"llvm", "builtin"}):
        raise InputError(
            f"the pipeline leaves {', '.join(left)} ops, and only the LLVM dialect can be run",
            f"Use a pipeline that includes stages/llvm.toml. The steps so far are in {run.path}.",
        )
