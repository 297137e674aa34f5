"""From a model to its workarounds: what `fix` does before it makes a run."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from mlirinspect.diagnose.numerics.judge import Judge
from mlirinspect.diagnose.numerics.sized_judge import SizedJudge
from mlirinspect.errors import InputError
from mlirinspect.progress import Progress
from mlirinspect.pytorch.decompositions import Table, table_for
from mlirinspect.pytorch.export import quietly, trace
from mlirinspect.pytorch.internals import pytree
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.sizes import other_shapes, ranges_of_numbers
from mlirinspect.records.pipeline.target import FLOAT_PROFILE, lacks
from mlirinspect.records.sizes import Sizes
from mlirinspect.records.workaround import ALLOWANCES, Attempt, Fix, FixRequest, NoGraph, Unfixed
from mlirinspect.reference.eager import EagerReference
from mlirinspect.reference.generation import check_ranges, resized
from mlirinspect.wording import first_line, joined
from mlirinspect.workarounds import excerpts
from mlirinspect.workarounds.applying import why_declined
from mlirinspect.workarounds.as_records import (
    Explain,
    unfixed_of,
    workaround_of_sizes,
    workarounds_of,
)
from mlirinspect.workarounds.branches import Branches, export_each_path
from mlirinspect.workarounds.cures import NEEDS_ASSUMPTIONS
from mlirinspect.workarounds.dimensions import Dimension
from mlirinspect.workarounds.recipe import Programs, Recipe, Variant, programs_of
from mlirinspect.workarounds.rewrites.common import name_of, tensors_in
from mlirinspect.workarounds.script.writing import write_helper, write_script
from mlirinspect.workarounds.search import WorkaroundSearch
from mlirinspect.workarounds.sizes import at_size, user_inputs
from mlirinspect.workarounds.trials import Trials
from mlirinspect.workarounds.whole_model import WholeModel

_NO_GRAPH = "A model that cannot be exported has no graph to rewrite."


@dataclass(frozen=True)
class Fixed:
    fix: Fix
    traced: ExportedProgram
    decomposed: Callable[[], ExportedProgram]
    """This decomposes the traced program, and applies no rewrite."""
    programs: Mapping[int | None, ExportedProgram]
    """These are decomposed, and have the workarounds. Without `--sizes` there is one, at None."""
    sizes: Sizes | None
    legal_ops: Sequence[str]
    script: str | None
    whole: WholeModel
    why_not_run: str
    still_wrong: str
    """This says on which inputs the values are still wrong, and how."""
    needs_static: bool
    """The search stopped at a dynamic dimension, and left the model as it was."""
    fails: bool
    helper: str | None
    """IR gets no script. With `--sizes` it gets this in its place, which has only `serve`."""

    @property
    def program(self) -> ExportedProgram:
        return next(iter(self.programs.values()))


def find_workarounds(
    model: Model,
    name: str,
    trials: Trials,
    request: FixRequest,
    progress: Progress,
    explain: Explain = lambda _: (),
) -> Fixed:
    """Raise NoGraph if the model cannot be exported."""
    table = table_for(model.options.decomposition_table)
    with quietly(), contextlib.ExitStack() as stack:
        # They would keep the model's weights alive.
        stack.callback(excerpts.forget_traces)
        progress.status("exporting with torch.export")
        traced, branches = _exported(model, request, progress)
        dimension = Dimension.of(request.sizes, model, traced) if request.sizes else None
        static = _at_each_size(traced, dimension, progress) if dimension else {None: traced}
        try:
            variants = [
                Variant(_programs(each, table), _example(model, each), size)
                for size, each in static.items()
            ]
        except Exception:
            raise NoGraph(_NO_GRAPH) from None
        whole = _whole_model(model, variants[0], request, dimension)
        search = WorkaroundSearch(
            variants, _with_floats_if_needed(trials, traced), whole, request.allow, progress
        )
        search.run()
        cannot_run = whole.why_not_run
        if not (cannot_run or trials.engine.can_run):
            runtime = trials.engine.runtime
            cannot_run = runtime.obstacle or f"the pipeline stops before {runtime.last_stage}"
        recipe = search.recipe
        found = workarounds_of(search, explain, has_script=not model.reference)
        found = (branches.workaround, *found) if branches else found
        checked_on = () if cannot_run or search.verdict.problem else tuple(search.verdict.cases)
        if dimension:
            dimension = replace(dimension, sizes=_as_shown(dimension.sizes, search, checked_on))
            found = (workaround_of_sizes(dimension.sizes, model), *found)
        decomposing = Programs(traced, search.programs.table) if dimension else search.programs
        kept_whole = Recipe(tuple(each for each in recipe.changes if each.kept_whole))
        script = helper = None
        if found and not model.reference:
            script = write_script(name, recipe, variants, found, trials, dimension, branches)
        elif dimension:
            helper = write_helper(dimension, model.options.func_name or "main")
        return Fixed(
            Fix(found, unfixed_of(search), checked_on, _notes(search, cannot_run)),
            traced,
            partial(decomposing.before_rewrites, kept_whole),
            programs_of(variants, recipe),
            dimension.sizes if dimension else None,
            recipe.legal_ops,
            script,
            whole,
            cannot_run,
            search.verdict.problem if search.verdict.wrong_on else "",
            bool(search.needs_static),
            bool(search.verdict.problem),
            helper,
        )


def _exported(
    model: Model, request: FixRequest, progress: Progress
) -> tuple[ExportedProgram, Branches | None]:
    try:
        return trace(model), None
    except GuardOnDataDependentSymNode:
        progress.status("exporting each path through the model's branches")
    except Exception:
        raise NoGraph(_NO_GRAPH) from None
    try:
        branches = export_each_path(model, request.check.ranges)
    except GuardOnDataDependentSymNode:
        raise NoGraph(_NO_GRAPH) from None
    except Exception as error:
        why = why_declined(error).rstrip(".")
        raise NoGraph(f"{_NO_GRAPH} Its branches were tried in vain: {why}.") from None
    found = branches.workaround
    if found.assumptions and "assumptions" not in request.allow:
        offer = Attempt(found.replacement, NEEDS_ASSUMPTIONS, found.assumptions)
        raise NoGraph(_NO_GRAPH, Unfixed(found.op, "", found.problem, found.places, (offer,)))
    return branches.program, branches


def _with_floats_if_needed(trials: Trials, traced: ExportedProgram) -> Trials:
    """No rewrite takes the floats out of a model that takes, returns or dequantises to some.

    Under a target without them every op would fail, and hide those that have a workaround.
    """
    graph = traced.graph
    dequantisers = (each for each in graph.nodes if "dequantize" in name_of(each.target))
    made = [each.meta.get("val") for each in (*graph.output_node().all_input_nodes, *dequantisers)]
    is_needed = any(each.is_floating_point() for each in tensors_in([user_inputs(traced), made]))
    if is_needed and lacks(trials.engine.plan, FLOAT_PROFILE):
        return replace(trials, more_features=(FLOAT_PROFILE,))
    return trials


def _at_each_size(
    traced: ExportedProgram, dimension: Dimension, progress: Progress
) -> dict[int | None, ExportedProgram]:
    programs: dict[int | None, ExportedProgram] = {}
    for size, lengths in dimension.lengths.items():
        setting = f"{dimension.sizes.dimension}={size}"
        progress.status(f"exporting with {setting}")
        try:
            programs[size] = at_size(traced, lengths)
        except Exception as error:
            message = f"the model cannot be exported with {setting}: {first_line(error)}"
            raise InputError(message, "Give --sizes only sizes that the model takes.") from None
    return programs


def _as_shown(sizes: Sizes, search: WorkaroundSearch, checked_on: Sequence[str]) -> Sizes:
    """Padding counts only if the whole model was right with it."""
    judge = search.whole.judge
    sizes = judge.sizes if isinstance(judge, SizedJudge) else sizes
    if sizes.pads and not checked_on:
        return replace(sizes, pads=False, output_axes=())
    return sizes


def _programs(traced: ExportedProgram, table: Table) -> Programs:
    """A custom op's kernel may use a tensor of its own, which no decomposition can bring in."""
    programs = Programs(traced, table)
    try:
        programs.before_rewrites(Recipe())
    except Exception:
        programs = Programs(
            traced, {op: how for op, how in table.items() if op.namespace == "aten"}
        )
        programs.before_rewrites(Recipe())
    return programs


def _example(model: Model, traced: ExportedProgram) -> list[Any] | None:
    """Flatten the example, unless nothing can be computed from it."""
    if not model.has_weights or traced.example_inputs is None:
        return None
    leaves = pytree.tree_leaves(traced.example_inputs)
    return [each.detach() if isinstance(each, Tensor) else each for each in leaves]


def _whole_model(
    model: Model, first: Variant, request: FixRequest, dimension: Dimension | None
) -> WholeModel:
    if first.example is None:
        return WholeModel(
            why_not_run="it has no example inputs" if model.has_weights else "it has no weights"
        )
    if not request.run_model:
        return WholeModel(why_not_run="--no-run was given")
    original = first.programs.before_rewrites(Recipe())
    reference = model.reference or EagerReference(
        model, original.graph_signature, other_shapes(original)
    )
    if "interface" in request.allow and not model.reference:
        # As a tensor, a dynamic int is an input like any other, and is generated too.
        numbers = ranges_of_numbers(original, reference.model.input_names)
        reference.ranges = {**numbers, **reference.ranges}
    check_ranges(request.check.ranges, reference)
    try:
        if not dimension:
            return WholeModel(reference, Judge(reference, request.check))
        shapes = (np.shape(each) for each in first.example)
        names = reference.example if model.reference else reference.model.input_names
        reference.example = resized(reference.example, dict(zip(names, shapes, strict=True)))
        return WholeModel(
            reference, SizedJudge(reference, request.check, dimension.sizes, decides=True)
        )
    except InputError as refusal:
        return WholeModel(why_not_run=refusal.message.rstrip("."))


def _notes(search: WorkaroundSearch, cannot_run: str) -> tuple[str, ...]:
    verdict, notes = search.verdict, []
    if cannot_run:
        how = "compiled alone" if search.trials.engine.can_run else "in eager PyTorch"
        rest = f" All that was checked is each changed op, {how}." if search.recipe.changes else ""
        notes.append(f"The compiled model was not run, since {cannot_run}.{rest}")
    elif verdict.problem and not verdict.wrong_on and search.recipe.changes:
        notes.append("As the model still fails, each workaround was checked only on its op alone.")
    if (cannot_run or (verdict.problem and not verdict.wrong_on)) and (
        taken := search.recipe.graph_steps
    ):
        names = joined([each.__name__ for each in taken])
        notes.append(f"No values were compared for {names}, which only a whole run can show.")
    if verdict.wrong_on:
        notes.append(f"The whole model still goes wrong on {verdict.wrong_on.name}.")
    if verdict.problem:
        notes += (
            f"Tried in vain: {step.__name__}, but {why}." for step, why in search.declined.items()
        )
        notes += (f"Not tried: --allow {x}, to {ALLOWANCES[x]}." for x in sorted(search.withheld))
    if search.why_in_floats:
        why = search.why_in_floats.rstrip(".")
        notes.append(f"The quantised products stay in floats. In integers, this went wrong: {why}.")
    if search.trials.more_features:
        notes.append(
            "The model needs floats, which no workaround can get past a target without "
            f"{FLOAT_PROFILE}. The search was made as if the target had it."
        )
    if search.cut_short:
        notes.append(f"The search for workarounds was cut short: {search.cut_short.rstrip('.')}.")
    if search.needs_static:
        notes.append(
            f"{search.needs_static.op} has no workaround while a dimension is dynamic, "
            "so the search stopped there."
        )
    if verdict.problem and search.is_dynamic and "static" not in search.allowed:
        notes.append(f"Not tried: --sizes, or --allow static, to {ALLOWANCES['static']}.")
    return tuple(notes)
