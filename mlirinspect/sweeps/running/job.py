"""One model through its pipelines: the unit of work that an executor is given."""

import contextlib
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from mlirinspect.api.checking import check
from mlirinspect.api.fixing import fix
from mlirinspect.api.verbs import lower
from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.failure import Kind
from mlirinspect.records.options import Options
from mlirinspect.records.origin import public_path, with_public_paths
from mlirinspect.records.pipeline import load_pipeline
from mlirinspect.run import Run
from mlirinspect.run.store import RunStore
from mlirinspect.run.sweep_layout import fixed_beside
from mlirinspect.sources import resolve
from mlirinspect.sweeps.models import SweptModel, without_source_options
from mlirinspect.sweeps.results import FixResult, Result, errored, result_of
from mlirinspect.sweeps.running.isolation import OwnProcess
from mlirinspect.toolchain import Form, InvalidIR, open_toolchain
from mlirinspect.views.html.page import render_report
from mlirinspect.views.workarounds import can_be_fixed

_MOST_BYTES_KEPT = 1 << 20
_ALSO_OF_FIX = ("rtol", "atol", "range")
_WEIGHTS_DROPPED = "the sweep stored this import without its weights: it lowers, but cannot be run"


@dataclass(frozen=True)
class Job:
    model: SweptModel
    pending: tuple[Result, ...]
    """There is a pending result for each of the model's pipelines."""
    keep_weights: bool
    run_timeout: float
    fix: bool


def run_job(
    job: Job, runs: Path, stopped: Callable[[], bool], folder: Path | None = None
) -> list[Result]:
    """Leave the job's runs in `runs/0`, `runs/1` and so on. The model's code runs in `folder`."""
    runs.mkdir(parents=True)
    process, results = OwnProcess(job.run_timeout, folder, stopped), []
    verb = partial(check, **job.model.comparison) if job.model.is_checked else lower
    made: list[Run] = []
    for number, pipeline in enumerate(job.model.pipelines):
        began, output = time.monotonic(), runs / str(number)
        first = made[0] if made and not _is_read_anew(job.model) else None
        try:
            if first and first.failure and first.failure.kind is Kind.IMPORT and pipeline:
                run = _same_failure(first, pipeline, output, job)
            else:
                run = process.make(verb, *_request(job.model, pipeline, first), output)
            made.append(run)
            result = result_of(run, job.pending[number])
            if job.fix and run.failure:
                result = msgspec.structs.replace(result, fix=_fix(job, pipeline, run, process))
        except MlirInspectError as error:
            shutil.rmtree(output, ignore_errors=True)
            result = errored(job.pending[number], with_public_paths(str(error)))
        results.append(msgspec.structs.replace(result, seconds=round(time.monotonic() - began, 3)))
    if not job.keep_weights:
        _drop_weights(made, job.model.options)
    return results


def _fix(job: Job, pipeline: str | None, failed: Run, process: OwnProcess) -> FixResult:
    if not can_be_fixed(failed):
        return FixResult(status="skipped")
    output = fixed_beside(failed.path)
    comparison = job.model.comparison
    verb = partial(fix, **{name: comparison[name] for name in comparison.keys() & _ALSO_OF_FIX})
    options = job.model.options | {"pipeline": pipeline, "workarounds": None}
    try:
        run = process.fix(verb, job.model.source, options, output)
    except MlirInspectError as error:
        shutil.rmtree(output, ignore_errors=True)
        return FixResult(status="error", error=with_public_paths(str(error)))
    if not job.keep_weights:
        _drop_weights([run], job.model.options)
    return FixResult.of(run)


def _is_read_anew(model: SweptModel) -> bool:
    """Tell whether a later pipeline starts from the source again, and not from the first run.

    Text is quick to read, and which part of a lit file is kept depends on the pipeline. A check
    needs the model itself, as its reference on generated inputs.
    """
    return bool(model.is_checked or (model.path and model.path.suffix == ".mlir"))


def _request(model: SweptModel, pipeline: str | None, first: Run | None) -> tuple[str, Options]:
    options = model.options | {"pipeline": pipeline}
    if first and first.source_file.exists():
        return str(first.path), without_source_options(options) | {"part": None}
    return model.source, options


def _same_failure(first: Run, pipeline: str, output: Path, job: Job) -> Run:
    """Copy the run of a failed import for another pipeline, where it would only fail again."""
    shutil.copytree(first.path, output)
    was = next(each for each in job.model.pipelines if each)
    command = first.manifest.command.replace(
        f"--pipeline {public_path(was)}", f"--pipeline {public_path(pipeline)}"
    )
    with RunStore.open(output) as store:
        store.update(pipeline=load_pipeline(pipeline), command=command)
        store.save_report(render_report(store.run))
        return store.run


def _drop_weights(runs: Sequence[Run], options: Options) -> None:
    """Put the IR alone in the place of each large import, so that `pin` and `bisect` still work."""
    large = [
        run
        for run in runs
        if run.source_file.exists() and run.source_file.stat().st_size > _MOST_BYTES_KEPT
    ]
    if not large:
        return
    text, bare = (large[0].path.with_suffix(suffix) for suffix in (".mlir", ".mlirbc"))
    limits = Limits.of(large[0].manifest.options)
    with contextlib.suppress(MlirInspectError, InvalidIR), open_toolchain(options) as tools:
        if ir := tools.run(large[0].source_file, (), limits, form=Form.GENERIC).ir:
            text.write_text(ir, "utf-8")
            resolve(text, None, {}).load(bare, tools, limits, Progress())
    if bare.exists() and bare.stat().st_size > large[0].source_file.stat().st_size / 2:
        return  # It is the ops that are many.
    for run in large:
        with RunStore.open(run) as store:
            if bare.exists() and run.origins == large[0].origins:
                notes = (*run.manifest.notes, _WEIGHTS_DROPPED)
                store.replace_source(bare, has_weights=False, notes=notes)
            else:
                store.replace_source(None)
