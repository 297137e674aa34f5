"""`sweep`: checks what it is asked, and hands the jobs to a pool."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import msgspec

from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.api.upstream import looked_up
from mlirinspect.diagnose.upstream.lookup import Lookup
from mlirinspect.errors import InputError
from mlirinspect.process.machine import usable_cores
from mlirinspect.progress import Progress
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.records.options import Options, StrPath, flag_of, given
from mlirinspect.records.pipeline import DEFAULT_PIPELINE, load_pipeline
from mlirinspect.run import Run, is_run
from mlirinspect.run.files import DEFAULT_FOLDER, folder_name
from mlirinspect.run.sweep_layout import RECORD
from mlirinspect.sweeps.dependencies import fingerprints
from mlirinspect.sweeps.folder import open_folder
from mlirinspect.sweeps.manifest import read_manifest
from mlirinspect.sweeps.models import SweptModel, named
from mlirinspect.sweeps.results import Cause, Result
from mlirinspect.sweeps.running.cluster import dask_pool
from mlirinspect.sweeps.running.dispatcher import Dispatcher
from mlirinspect.sweeps.running.job import Job
from mlirinspect.sweeps.running.pools import Pool, local_pool, remote_pool
from mlirinspect.sweeps.stored import Sweep
from mlirinspect.toolchain import CompilerLocation, chosen_opt, find_opt

DEFAULT_RUN_TIMEOUT = 3600.0
DEFAULT_WORKER_TIMEOUT = 600.0
_OF_THE_SWEEP = ("pipeline", "output", "force", "jobs", "progress")


def sweep(
    sources: StrPath | Iterable[StrPath],
    *,
    pipelines: Sequence[StrPath] | str = (),
    baseline: Sweep | StrPath | None = None,
    check: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    example_only: bool = False,
    fix: bool = False,
    keep_weights: bool = False,
    run_timeout: float = DEFAULT_RUN_TIMEOUT,
    scheduler: str | None = None,
    worker_timeout: float = DEFAULT_WORKER_TIMEOUT,
    executor: Executor | None = None,
    on_result: Callable[[Result], None] = lambda result: None,
    **options: Unpack[Options],
) -> Sweep:
    """Lower sources, and the models of `.toml` manifests. Runs that are there already are kept."""
    options = given(options)
    for flag, seconds in (("--run-timeout", run_timeout), ("--worker-timeout", worker_timeout)):
        if not seconds > 0:
            raise InputError(f"{flag} must be more than 0, not {seconds}")
    if scheduler and executor:
        raise InputError("scheduler and executor exclude each other", "Give only one.")
    listed = _listed(sources)
    alone = Path(listed[0]) if len(listed) == 1 and _is_manifest(listed[0]) else None
    name = folder_name(alone.stem) if alone else "sweep"
    output = Path(options.get("output") or DEFAULT_FOLDER / name)
    chosen = _listed(pipelines) + _listed(options.get("pipeline") or ())
    lookup = Lookup.of(options)
    models = _models(listed, chosen, _for_every_run(options, is_local=not (scheduler or executor)))
    models = _compared(models, check, CheckRequest.of(rtol, atol, example_only=example_only))
    for model in models:
        model.check()
    progress = options.get("progress", Progress())

    with plain_disk_errors():
        jobs = [
            Job(each, _pending(each, keep_weights), keep_weights, run_timeout, fix)
            for each in models
        ]
        earlier = _baseline(baseline, output, jobs) if baseline is not None else None
        with open_folder(output) as folder:
            dispatcher = Dispatcher(name, folder, jobs, earlier, force=options.get("force", False))
            if dispatcher.done:
                kept = f"{output} has {dispatcher.done} of {len(dispatcher.results)} runs already"
                progress.note(f"{kept}; --force makes them again")
            if left := len(dispatcher.todo):
                at_a_time = options.get("jobs")
                with (
                    dask_pool(scheduler, at_a_time, worker_timeout, progress)
                    if scheduler
                    else _pool(executor, at_a_time, left)
                ) as pool:
                    dispatcher.carry_out(pool, progress, on_result)
            if lookup:
                compiler = CompilerLocation.of(options)
                for key, each in dispatcher.results.items():
                    dispatcher.results[key] = _with_cpp_lines(each, output, lookup, compiler)
            return dispatcher.publish()


def _with_cpp_lines(
    result: Result, sweep: Path, lookup: Lookup, compiler: CompilerLocation
) -> Result:
    """A run may be an earlier sweep's, or come from a worker that has no checkout."""
    if not (result.blockers and result.folder and is_run(sweep / result.folder)):
        return result
    blockers = looked_up(Run(sweep / result.folder), lookup, compiler)
    return msgspec.structs.replace(result, blockers=tuple(map(Cause.of_blocker, blockers)))


def _listed(given: StrPath | Iterable[StrPath]) -> list[str]:
    items = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not all(isinstance(each, str | os.PathLike) for each in items):
        hint = "Each model is built in a process of its own: give it as model.py:function."
        raise InputError("a sweep takes sources by name, not live models", hint)
    return [os.fspath(each) for each in items]


def _is_manifest(source: str) -> bool:
    return source.lower().endswith(".toml")


def _for_every_run(options: Options, *, is_local: bool) -> Options:
    shared: Any = {name: value for name, value in options.items() if name not in _OF_THE_SWEEP}
    if program := chosen_opt(options.get("opt")):
        shared["opt"] = str(find_opt(program).path) if is_local else program
    if checkout := options.get("torch_mlir"):
        shared["torch_mlir"] = str(Path(checkout).expanduser().resolve()) if is_local else None
    return given(shared)


def _models(sources: Sequence[str], pipelines: Sequence[str], options: Options) -> list[SweptModel]:
    """List the models of these sources. The caller's options override those of a manifest."""
    if not sources:
        raise InputError("there is nothing to sweep", "Give some sources, or a manifest.")
    if pipelines and "pass_pipeline" in options:
        raise InputError("--pipeline and --pass-pipeline exclude each other", "Give only one.")
    models = []
    for source in sources:
        for model in read_manifest(Path(source)) if _is_manifest(source) else [SweptModel(source)]:
            if pipelines or "pass_pipeline" in options:
                own = given(model.options | {"pass_pipeline": None})
                chosen = tuple(dict.fromkeys(pipelines)) or (None,)
                model = replace(model, pipelines=chosen, options=own)
            models.append(model.with_options(options))
    if "workarounds" in options and not any(each.workarounds for each in models):
        hint = "Leave it out: it would have no effect on these sources."
        raise InputError("--workarounds applies only to PyTorch models", hint)
    return named(models)


def _compared(models: Sequence[SweptModel], check: bool, asked: CheckRequest) -> list[SweptModel]:
    compared = [each.with_comparison(check, asked.options) for each in models]
    if asked.options and not any(each.is_checked for each in compared):
        flag = flag_of(next(iter(asked.options)))
        raise InputError(f"{flag} has no effect where no values are compared", "Add --check.")
    return compared


def _pending(model: SweptModel, *settings: object) -> tuple[Result, ...]:
    default = "custom" if "pass_pipeline" in model.options else DEFAULT_PIPELINE
    return tuple(
        Result(
            model=model.name,
            source=model.description,
            pipeline=load_pipeline(pipeline).name if pipeline else default,
            status="pending",
            fingerprint=fingerprint,
        )
        for pipeline, fingerprint in zip(
            model.pipelines, fingerprints(model, *settings), strict=True
        )
    )


def _baseline(baseline: Sweep | StrPath, output: Path, jobs: Sequence[Job]) -> Sweep:
    path = baseline.path if isinstance(baseline, Sweep) else Path(baseline)
    if path.resolve() in (output.resolve(), (output / RECORD).resolve()):
        hint = "Choose another folder with -o."
        raise InputError(f"this sweep would overwrite its baseline, {output}", hint)
    earlier = baseline if isinstance(baseline, Sweep) else Sweep(baseline)
    known = {each.key for each in earlier.results if each.status != "pending"}
    models = {model for model, _ in known}
    if not any(
        each.key in known if pipeline else each.model in models
        for job in jobs
        for pipeline, each in zip(job.model.pipelines, job.pending, strict=True)
    ):
        hint = "Runs are matched by the names of the model and the pipeline."
        raise InputError(f"the baseline {path} has no run in common with this sweep", hint)
    return earlier


def _pool(
    executor: Executor | None, jobs: int | None, models: int
) -> contextlib.AbstractContextManager[Pool]:
    if executor:
        return contextlib.nullcontext(remote_pool(executor, lambda: jobs or usable_cores()))
    return local_pool(jobs, models)
