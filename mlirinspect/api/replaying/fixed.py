"""What follows once a repro lowers: its values are checked, and it gets a FileCheck test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlirinspect.api.checking import check
from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.api.replaying.repros import Replay, passes_of, passes_up_to, repros_of, text_of
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.errors import InputError
from mlirinspect.process import scratch_folder
from mlirinspect.records.findings import NewFile
from mlirinspect.records.options import Options
from mlirinspect.records.pipeline import (
    named_pipelines,
    pipeline_text,
)
from mlirinspect.repro.filecheck import filecheck_test
from mlirinspect.run import Run
from mlirinspect.run.store import RunStore
from mlirinspect.toolchain import chosen_opt
from mlirinspect.toolchain.codegen.steps import mlir_passes
from mlirinspect.views.html.page import render_report


def with_values_checked(replayed: Replay, run: Run, options: Options) -> Replay:
    """Give a repro that lowers to `check`. If it is past the torch dialect, take `torch.mlir`."""
    if replayed.status != "lowers":
        return replayed
    repros, refusal = repros_of(replayed.blocker, run), ""
    for file in repros[repros.index(replayed.repro) :]:
        try:
            with scratch_folder() as scratch:
                settings = _as_in(run, options) | {"output": scratch / "run"}
                checked = check(file, diagnose=False, **settings)
        except InputError as error:
            refusal = error.message
            continue
        if not (failure := checked.failure):
            doubts = "; ".join(checked.manifest.unproved)
            return replace(replayed, status="unproved", unchecked=doubts) if doubts else replayed
        if checked.check:
            return replace(replayed, status="wrong", failure=failure)
        if run.manifest.plan and failure.stage in run.manifest.plan.stage_names:
            return replace(replayed, status="changed", failure=failure)
        later = f"past the run's last stage, it fails in {failure.pass_name}: {failure.brief}"
        return replace(replayed, status="unproved", unchecked=later)
    return replace(replayed, unchecked=refusal)


def _as_in(run: Run, options: Options) -> Options:
    """Choose the run's pipeline to its end. The wheel runs the stages that a program lacks."""
    pipeline, edits = run.manifest.pipeline, run.manifest.options
    chosen: Options = {"then_wheel": bool(chosen_opt(options.get("opt"))), "timeout": edits.timeout}
    if named_pipelines().get(pipeline.name) == pipeline:
        chosen |= {"pipeline": pipeline.name}
    else:
        chosen |= {"pass_pipeline": pipeline_text(mlir_passes(pipeline.passes))}
    chosen |= {"set": edits.set, "skip": edits.skip, "backend_legal_ops": edits.backend_legal_ops}
    return options | chosen | {"iree_flags": edits.iree_flags}


def filecheck_of(replayed: Replay, run: Run, experiments: Experiments) -> NewFile | None:
    if replayed.status not in ("lowers", "unproved") or experiments.plan.has_phases:
        return None
    blocker, text = replayed.blocker, text_of(replayed.repro, run)
    if run.check:
        passes = passes_up_to(blocker.failure.stage, experiments)
    else:
        passes = passes_of(blocker, text, replayed.repro, experiments)
    return filecheck_test(blocker, text, passes, experiments)


def with_tests_stored(
    replays: Sequence[Replay], tests: Sequence[NewFile | None], run: Run
) -> Iterator[Replay]:
    new = {each.blocker.repro: [test] for each, test in zip(replays, tests, strict=True) if test}
    if new:
        with plain_disk_errors(), RunStore.open(run) as store:
            store.revise_blockers([(each, new.get(each.repro, ())) for each in store.run.blockers])
            store.save_report(render_report(store.run))
    for each, test in zip(replays, tests, strict=True):
        yield replace(each, filecheck=each.repro.with_name(test.name)) if test else each
