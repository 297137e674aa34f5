"""From a model to its workarounds: what `fix` does before it makes a run."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from mlirinspect.diagnose.numerics.judge import Judge
from mlirinspect.errors import InputError
from mlirinspect.progress import Progress
from mlirinspect.pytorch.decompositions import Table, table_for
from mlirinspect.pytorch.export import quietly, trace
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.sizes import other_shapes
from mlirinspect.records.workaround import ALLOWANCES, Fix, FixRequest
from mlirinspect.reference.eager import EagerReference
from mlirinspect.reference.generation import check_ranges
from mlirinspect.wording import joined
from mlirinspect.workarounds import excerpts
from mlirinspect.workarounds.as_records import Explain, unfixed_of, workarounds_of
from mlirinspect.workarounds.recipe import Programs, Recipe
from mlirinspect.workarounds.script.writing import write_script
from mlirinspect.workarounds.search import WorkaroundSearch
from mlirinspect.workarounds.trials import Trials
from mlirinspect.workarounds.whole_model import WholeModel


@dataclass(frozen=True)
class Fixed:
    fix: Fix
    traced: ExportedProgram
    decomposed: ExportedProgram
    program: ExportedProgram
    """This program is decomposed, and has the workarounds."""
    legal_ops: Sequence[str]
    script: str | None
    whole: WholeModel
    why_not_run: str
    still_wrong: str
    """This says on which inputs the values are still wrong, and how."""


def find_workarounds(
    model: Model,
    name: str,
    trials: Trials,
    request: FixRequest,
    progress: Progress,
    explain: Explain = lambda _: (),
) -> Fixed | None:
    """Return None if the model cannot be exported, so that there is no graph to work on."""
    table = table_for(model.options.decomposition_table)
    with quietly(), contextlib.ExitStack() as stack:
        # They would keep the model's weights alive.
        stack.callback(excerpts.forget_traces)
        progress.status("exporting with torch.export")
        try:
            programs = _programs(trace(model), table)
            original = programs.before_rewrites(Recipe())
        except Exception:
            return None
        example = _example(model, programs.traced)
        whole = _whole_model(model, original, example, request)
        search = WorkaroundSearch(programs, trials, example, whole, request.allow, progress)
        search.run()
        cannot_run = whole.why_not_run
        if not (cannot_run or trials.engine.can_run):
            cannot_run = f"the pipeline stops before {trials.engine.runtime.last_stage}"
        found, recipe = workarounds_of(search, explain), search.recipe
        checked_on = () if cannot_run or search.verdict.problem else tuple(search.verdict.cases)
        return Fixed(
            Fix(found, unfixed_of(search), checked_on, _notes(search, cannot_run)),
            programs.traced,
            programs.before_rewrites(Recipe(tuple(c for c in recipe.changes if c.kept_whole))),
            programs.imported(recipe),
            recipe.legal_ops,
            write_script(name, recipe, programs, found, trials.passes) if found else None,
            whole,
            cannot_run,
            search.verdict.problem if search.verdict.wrong_on else "",
        )


def _programs(traced: ExportedProgram, table: Table) -> Programs:
    """A custom op's kernel may use a tensor of its own, which no decomposition can bring in."""
    programs = Programs(traced, table)
    try:
        programs.before_rewrites(Recipe())
    except Exception:
        return Programs(traced, {op: how for op, how in table.items() if op.namespace == "aten"})
    return programs


def _example(model: Model, traced: ExportedProgram) -> list[Any] | None:
    """Flatten the example, unless nothing can be computed from it."""
    if not model.has_weights or traced.example_inputs is None:
        return None
    leaves = pytree.tree_leaves(traced.example_inputs)
    return [each.detach() if isinstance(each, Tensor) else each for each in leaves]


def _whole_model(
    model: Model, original: ExportedProgram, example: Sequence[Any] | None, request: FixRequest
) -> WholeModel:
    if example is None:
        return WholeModel(
            why_not_run="it has no example inputs" if model.has_weights else "it has no weights"
        )
    if not request.run_model:
        return WholeModel(why_not_run="--no-run was given")
    reference = EagerReference(model, original.graph_signature, other_shapes(original))
    check_ranges(request.check.ranges, reference)
    try:
        return WholeModel(reference, Judge(reference, request.check))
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
    if (cannot_run or verdict.problem) and (taken := search.recipe.graph_steps):
        names = joined([each.__name__ for each in taken])
        notes.append(f"No values were compared for {names}, which only a whole run can show.")
    if verdict.wrong_on:
        notes.append(f"The whole model still goes wrong on {verdict.wrong_on.name}.")
    if verdict.problem:
        notes += (
            f"Tried in vain: {step.__name__}, but {why}." for step, why in search.declined.items()
        )
    if search.cut_short:
        notes.append(f"The search for workarounds was cut short: {search.cut_short.rstrip('.')}.")
    if verdict.problem and search.is_dynamic and "static" not in search.allowed:
        notes.append(f"Not tried: --allow static, to {ALLOWANCES['static']}.")
    return tuple(notes)
