"""`fix` for sources that are no PyTorch model: IR, ONNX, a dump log, or a run of one of them.

The source is first tried as it is. If it fails, its torch IR is traced into a graph, which goes
through the same search as a model's. All values are compared with the source's own.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlirinspect.api.checking import save_example, store_and_blame
from mlirinspect.api.fixing import note_command, search_for, store_fixed
from mlirinspect.api.lowering import lower_unstored
from mlirinspect.api.open_run import open_run
from mlirinspect.api.planning.plan import Plan
from mlirinspect.api.translating.imported import ImportedSource
from mlirinspect.api.translating.planning import from_the_start, with_whole_pipeline
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.workaround import Fix, FixRequest, NoGraph, Workaround
from mlirinspect.repro.finish import Depth
from mlirinspect.run import Run
from mlirinspect.workarounds.source import TranslatedSource

_MADE_UP = "--allow static takes the sizes of a made-up example: {}. For ONNX, --dim gives others."
_NO_SCRIPT = "A run has only the IR of its model. For a workarounds.py, give fix the model itself."
_TRACED_AGAIN = "the same ops traced through PyTorch, which computes their sizes ahead"


def fix_ir(plan: Plan, request: FixRequest) -> Run:
    plan, notes = with_whole_pipeline(plan)
    with contextlib.ExitStack() as stack:
        toolchain = stack.enter_context(plan.compiler.open())
        plan.progress.status(f"trying {plan.source.description} as it is")
        lowering = stack.enter_context(lower_unstored(plan, toolchain))
        experiments = stack.enter_context(Experiments(lowering, toolchain, jobs=1))
        if not lowering.manifest.plan and lowering.failure:
            return _store_as_it_is(plan, request, None, [*notes, "Its import fails."])
        source = ImportedSource(plan, experiments, request)
        notes += source.notes
        is_fine = not (request.sizes or source.given_workarounds or source.problem)
        if is_fine and not source.has_products_in_floats:
            return _store_as_it_is(plan, request, source, notes)
        try:
            translation = source.translation()
        except CannotEvaluate as error:
            notes += (f"No rewrites were tried, since it has no PyTorch graph: {error}.",)
            return _store_as_it_is(plan, request, source, notes)
        model = translation.model
        as_model = from_the_start(
            plan, TranslatedSource(plan.source, model, source.kept(), translation.padding)
        )
        try:
            fixed = search_for(as_model, request)
        except NoGraph:
            notes += ("No rewrites were tried, since PyTorch cannot copy its graph.",)
            return _store_as_it_is(plan, request, source, notes)
        if is_fine and (fixed.fails or not fixed.fix.workarounds):
            return _store_as_it_is(plan, request, source, notes)
        found = (*source.given_workarounds, *translation.workarounds, *fixed.fix.workarounds)
        if not (found or fixed.fails):
            found = (
                Workaround("rewrite", "the IR as written", _TRACED_AGAIN, problem=source.problem),
            )
        # IR gets no script that would have these functions.
        found = tuple(replace(each, functions=()) for each in found)
        if "static" in request.allow and source.made_up_sizes:
            notes += (_MADE_UP.format(source.made_up_sizes),)
        if "torch" in lowering.manifest.versions and not plan.source.recorded_by:
            notes += (_NO_SCRIPT,)
        notes = (*fixed.fix.notes, *(translation.offers if fixed.fails else ()), *notes)
        fixed = replace(fixed, fix=replace(fixed.fix, workarounds=found, notes=notes))
        if elided := source.elided_constants:
            options: Any = model.options
            model = replace(model, has_weights=False, options=replace(options, elided=elided))
        return store_fixed(as_model, model, fixed, request, unchanged=plan)


def _store_as_it_is(
    plan: Plan, request: FixRequest, source: ImportedSource | None, notes: Sequence[str]
) -> Run:
    """Make the run that `check` would make."""
    compared = source and source.compared
    with open_run("fix", plan) as opened:
        store, earlier = opened.store, plan.source.earlier
        note_command(opened, plan, request)
        store.update(rewritten=bool(earlier and earlier.manifest.rewritten))
        unproved: tuple[str, ...] = ()
        if store.manifest.failure or not source:
            opened.diagnose(Depth.REDUCE)
        elif compared and source.judge:
            save_example(store, source.judge, source.program)
            store_and_blame(opened, compared, diagnose=store.manifest.has_weights)
            unproved = compared.unproved
        elif source.why_not_run:
            unproved = (f"the compiled model was not run, since {source.why_not_run}",)
        tried = compared.check.tried_on if compared and not compared.failure else ()
        checked_on = tuple(dict.fromkeys(each.name for each in tried))
        store.save_fix(
            Fix(source.given_workarounds if source else (), (), checked_on, tuple(notes))
        )
        store.update(unproved=unproved)
    return opened.result
