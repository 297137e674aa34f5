"""`fix`: find workarounds that get a model through, and prove them."""

import contextlib
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from mlirinspect.api.advised_flags import with_advised_flags
from mlirinspect.api.checking import SECONDS_TO_RUN, compare, save_example, store_and_blame
from mlirinspect.api.command import command_for
from mlirinspect.api.lowering import lower_unstored
from mlirinspect.api.open_run import OpenRun, open_run
from mlirinspect.api.planning.plan import Plan
from mlirinspect.diagnose.engine import Engine, OutOfTime
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.explain.reasons import with_reasons
from mlirinspect.diagnose.numerics.loading import load_program
from mlirinspect.diagnose.pin.search import pin
from mlirinspect.errors import InputError
from mlirinspect.files import checksum
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.records.check_request import CheckRequest, Ranges
from mlirinspect.records.options import Options
from mlirinspect.records.sizes import Sizes, WantedSizes
from mlirinspect.records.workaround import Fix, FixRequest, NoGraph
from mlirinspect.repro.finish import Depth
from mlirinspect.run import Run, format
from mlirinspect.run.store import RunStore
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.sources.model import ModelSource
from mlirinspect.toolchain import Toolchain
from mlirinspect.toolchain.codegen.steps import mlir_passes
from mlirinspect.views.facts import reason_lines
from mlirinspect.workarounds.source import FixedSource

if TYPE_CHECKING:
    from mlirinspect.workarounds.fixer import Fixed


def fix(
    source: object,
    args: Any = None,
    *,
    sizes: WantedSizes = (),
    allow: Sequence[str] | str = (),
    run_model: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    range: Ranges = (),
    **options: Unpack[Options],
) -> Run:
    """Find workarounds for a model's blockers and wrong values, and check the model with them."""
    request = FixRequest(
        (allow,) if isinstance(allow, str) else tuple(allow),
        run_model,
        CheckRequest.of(rtol, atol, range),
        Sizes.of(sizes),
    )
    if options.get("workarounds"):
        hint = "Leave it out: the new script will have all the workarounds that the model needs."
        raise InputError("fix starts from the model as it is, and takes no workarounds", hint)
    plan = Plan.of(source, args, options)
    output = plan.options.get("output")
    RunStore.require_room(Path(output) if output else None, force=plan.options.get("force", False))
    with contextlib.closing(plan.source):
        return with_advised_flags(_fix(plan, request), plan, partial(_fix, request=request))


def _fix(plan: Plan, request: FixRequest) -> Run:
    if not isinstance(plan.source, ModelSource):
        # Here, since it loads torch.
        from mlirinspect.api.translating import fix_ir

        return fix_ir(plan, request)
    try:
        fixed = search_for(plan, request)
    except NoGraph as refusal:
        with open_run("fix", plan) as opened:
            opened.store.save_fix(refusal.fix)
            opened.store.update(unproved=refusal.fix.notes)
        return opened.result
    return store_fixed(plan, plan.source.model, fixed, request, unchanged=plan)


def store_fixed(
    plan: Plan, model: Model, fixed: "Fixed", request: FixRequest, *, unchanged: Plan
) -> Run:
    """Make the run of the model with its workarounds, or else of the `unchanged` source."""
    legal_ops = (*plan.lowering.backend_legal_ops, *fixed.legal_ops)
    changed = replace(
        plan,
        source=FixedSource(plan.source, model, fixed.programs, fixed.sizes),
        lowering=replace(plan.lowering, backend_legal_ops=legal_ops),
    )
    # Root causes are found by exporting again, which takes the model itself.
    with open_run("fix", unchanged if fixed.needs_static else changed) as opened:
        note_command(opened, unchanged, request)
        _prove(opened, fixed, request)
    return opened.result


def note_command(opened: OpenRun, plan: Plan, request: FixRequest) -> None:
    command = f"{command_for('fix', plan, opened.toolchain)} {shlex.join(request.flags)}"
    opened.store.update(command=command.strip(), checked_with=request.check.options)


def search_for(plan: Plan, request: FixRequest) -> "Fixed":
    """Search without storing anything. Raise NoGraph if the model cannot be exported."""
    options, source = plan.options, plan.source
    with (
        plan.compiler.open() as toolchain,
        Engine(
            plan.stages(toolchain),
            toolchain,
            plan.limits,
            options.get("jobs"),
            options.get("budget"),
        ) as engine,
        scratch_folder() as scratch,
        # A model's prints must not end up in our JSON.
        contextlib.redirect_stdout(sys.stderr),
    ):
        plan.progress.status(f"loading {source.description}")
        model = source.model
        assert model
        from mlirinspect.workarounds.fixer import find_workarounds
        from mlirinspect.workarounds.trials import Trials

        trials = Trials(engine, model.options, scratch, options.get("timeout") or SECONDS_TO_RUN)
        explain = partial(_why_refused, plan=plan, toolchain=toolchain)
        return find_workarounds(model, source.name, trials, request, plan.progress, explain)


def _prove(opened: OpenRun, fixed: "Fixed", request: FixRequest) -> None:
    """Check the stored lowering, while a fresh process tries the script."""
    from mlirinspect.pytorch.saved.saving import keep_original
    from mlirinspect.workarounds.script.rehearsal import Rehearsal

    store, found = opened.store, fixed.fix
    store.save_fix(found)
    store.update(rewritten=bool(found.workarounds))
    limits = replace(Limits.of(store.manifest.options), seconds=SECONDS_TO_RUN)
    with scratch_folder() as scratch, ThreadPoolExecutor(1) as beside:
        rehearsal = Rehearsal(fixed, scratch) if fixed.script else None
        rehearsed = beside.submit(rehearsal.run, limits) if rehearsal else None
        if fixed.script and fixed.whole.reference:
            keep_original(fixed.traced, store.path / format.PROGRAM)
        unproved: tuple[str, ...] = ()
        if store.manifest.failure:
            opened.diagnose(Depth.REDUCE)
        elif not (fixed.why_not_run or store.manifest.has_weights):
            unproved = _as_with_made_up_weights(opened, fixed)
        elif not fixed.why_not_run:
            unproved = _check(opened, fixed)
            if fixed.still_wrong and not store.manifest.failure:
                unproved += (f"it goes wrong {fixed.still_wrong}",)
        elif fixed.still_wrong:
            unproved = (f"in PyTorch, the rewritten model goes wrong {fixed.still_wrong}",)
        elif not _was_not_to_run(opened, fixed, request):
            unproved = (f"the compiled model was not run, since {fixed.why_not_run}",)
        if rehearsed:
            opened.progress.status("running workarounds.py in a fresh process")
        if problem := rehearsed and rehearsed.result():
            unproved += (
                f"workarounds.py does not give the same graph in a fresh process: {problem}",
            )
    store.save_fix(_as_it_turned_out(found, opened.run), fixed.script or fixed.helper)
    store.update(unproved=unproved)


def _was_not_to_run(opened: OpenRun, fixed: "Fixed", request: FixRequest) -> bool:
    """Tell whether the user's own options are all that kept the compiled model from running."""
    options = opened.plan.options
    stops_early = options.get("to") and not fixed.whole.why_not_run
    return bool(not request.run_model or options.get("no_weights") or stops_early)


def _check(opened: OpenRun, fixed: "Fixed") -> tuple[str, ...]:
    """Return what could not be compared."""
    store, judge = opened.store, fixed.whole.judge
    assert judge and store.manifest.plan
    program = load_program(store.source_file, opened.toolchain, opened.plan.limits, weights=False)
    judge.require_comparable(program, opened.run.origins)
    save_example(store, judge, program)
    passes = tuple(each.text for each in mlir_passes(store.manifest.plan.passes))
    proved = fixed.whole.proofs.get((checksum(store.source_file), passes))
    compared = proved or compare(opened, judge, program)
    store_and_blame(opened, compared, diagnose=True)
    return compared.unproved


def _as_with_made_up_weights(opened: OpenRun, fixed: "Fixed") -> tuple[str, ...]:
    """The stored IR has elided weights again, so the search's last comparison stands for it."""
    if fixed.fails:
        return (f"with made-up weights, it goes wrong {fixed.still_wrong or 'in the compiler'}",)
    *_, compared = fixed.whole.proofs.values()
    store_and_blame(opened, compared, diagnose=False)
    return compared.unproved


def _as_it_turned_out(found: Fix, run: Run) -> Fix:
    """An op that fails alone may be harmless in its place, which the diagnosis of the run shows."""
    if not run.failure:
        return replace(found, unfixed=())
    found = replace(found, checked_on=())
    if not run.findings.has_every_blocker:
        return found
    blamed = {(each.file, each.line) for blocker in run.blockers for each in blocker.origins}
    real = (
        each
        for each in found.unfixed
        if not each.places or blamed & {(place.file, place.line) for place in each.places}
    )
    return replace(found, unfixed=tuple(real))


def _why_refused(bytecode: bytes, plan: Plan, toolchain: Toolchain) -> tuple[str, ...]:
    """Word the reasons of the first blocker in a small module. None may be known."""
    quiet = plan.options | {"progress": Progress()}
    trial = replace(plan, source=IRFile("op.mlirbc", bytecode), options=quiet)
    with contextlib.suppress(InputError, OutOfTime), lower_unstored(trial, toolchain) as lowering:
        if lowering.failure:
            with Experiments(lowering, toolchain, jobs=1) as experiments:
                pinning = pin(experiments, Progress(), only_first=True)
                for first in pinning.pinned[:1]:
                    # The search for a workaround has seen the op fail, so it needs no repro.
                    confirmed = replace(first, blocker=replace(first.blocker, confirmed=True))
                    return reason_lines(with_reasons(confirmed, pinning.source, experiments))
    return ()
