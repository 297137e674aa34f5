"""From a model to its workarounds: what `fix` does before it makes a run."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from mlirinspect.errors import InputError
from mlirinspect.progress import Progress
from mlirinspect.pytorch.decompositions import table_for
from mlirinspect.pytorch.eager import EagerModel
from mlirinspect.pytorch.export import quietly, trace
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.tensors import to_numpy
from mlirinspect.records.workaround import ALLOWANCES, Fix, Request
from mlirinspect.reference.criterion import Criterion
from mlirinspect.reference.expected import Reference
from mlirinspect.wording import joined
from mlirinspect.workarounds import excerpts, transforms
from mlirinspect.workarounds.as_records import unfixed_of, workarounds_of
from mlirinspect.workarounds.edge_cases import model_cases
from mlirinspect.workarounds.recipe import Programs, Recipe
from mlirinspect.workarounds.script.writing import write_script
from mlirinspect.workarounds.search import WorkaroundSearch
from mlirinspect.workarounds.trials import Expected, Trials, coarsest_precision


@dataclass(frozen=True)
class Fixed:
    fix: Fix
    traced: ExportedProgram
    decomposed: ExportedProgram
    program: ExportedProgram
    """Decomposed, and with the workarounds."""
    legal_ops: Sequence[str]
    script: str | None
    reference: Reference | None
    """To check the program by: the inputs on which it is still wrong, or else the example."""


def find_workarounds(
    model: Model, name: str, trials: Trials, request: Request, progress: Progress
) -> Fixed | None:
    """None if the model cannot be exported, so that there is no graph to work on."""
    table = table_for(model.options.decomposition_table)
    with quietly(), contextlib.ExitStack() as stack:
        # They would keep the model's weights alive.
        stack.callback(excerpts.forget_traces)
        progress.status("exporting with torch.export")
        try:
            programs = Programs(trace(model), table)
            original = programs.before_rewrites(Recipe())
        except Exception:
            return None
        example = _example(model, programs.traced)
        wanted, cannot_run = _wanted(model, original, example, request)
        search = WorkaroundSearch(programs, trials, example, wanted, request.allow, progress)
        search.run()
        cannot_run = cannot_run or search.cannot_run
        if not (cannot_run or trials.engine.can_run):
            cannot_run = f"the pipeline stops before {trials.engine.runtime.last_stage}"
        found, recipe = workarounds_of(search), search.recipe
        checked_on = () if cannot_run or search.verdict.problem else tuple(search.verdict.cases)
        return Fixed(
            Fix(found, unfixed_of(search), checked_on, _notes(search, cannot_run)),
            programs.traced,
            programs.before_rewrites(Recipe(tuple(c for c in recipe.changes if c.kept_whole))),
            programs.imported(recipe),
            recipe.legal_ops,
            write_script(name, recipe, programs, found, trials.passes) if found else None,
            None if cannot_run else _last_reference(search, wanted),
        )


def _example(model: Model, traced: ExportedProgram) -> list[Any] | None:
    """Flat. None if nothing can be computed from it."""
    if not model.has_weights or traced.example_inputs is None:
        return None
    leaves = pytree.tree_leaves(traced.example_inputs)
    return [each.detach() if isinstance(each, Tensor) else each for each in leaves]


def _wanted(
    model: Model, original: ExportedProgram, example: Sequence[Any] | None, request: Request
) -> tuple[list[Expected], str]:
    """What the model gives, or else why it is not run."""
    if example is None:
        return [], "it has no example inputs" if model.has_weights else "it has no weights"
    if not request.run_model:
        return [], "--no-run was given"
    precision, wanted = coarsest_precision(original.graph_module), list[Expected]()
    # An import that supports mutation returns no state.
    returns_state = not model.options.experimental_support_mutation
    for case in model_cases(original.graph_module, example):
        try:
            eager = EagerModel(model, original.graph_signature)
            values = (x for x in case.inputs if isinstance(x, Tensor | int | float | complex))
            inputs = dict(zip(eager.examples, map(to_numpy, values), strict=True))
            with torch.random.fork_rng(devices=()):
                before, reference = (
                    torch.get_rng_state(),
                    Reference.of_eager(eager, inputs, returns_state),
                )
                if not torch.equal(before, torch.get_rng_state()):
                    raise InputError("it draws random numbers")
        except InputError as refusal:
            if not wanted:
                return [], refusal.message.rstrip(".")
        else:
            wanted.append(
                Expected(
                    case, Criterion.at_precision(reference, precision, request.rtol, request.atol)
                )
            )
    return wanted, ""


def _last_reference(search: WorkaroundSearch, wanted: Sequence[Expected]) -> Reference:
    wrong = (each for each in wanted if each.case is search.verdict.wrong_on)
    expected = next(wrong, wanted[0])
    reference = expected.criterion.reference
    if not search.recipe.has(transforms.without_frozen_arguments):
        return reference
    values = (x for x in expected.case.inputs if isinstance(x, Tensor | int | float | complex))
    pairs = zip(reference.inputs.items(), values, strict=True)
    return replace(reference, inputs=dict(named for named, x in pairs if isinstance(x, Tensor)))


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
    notes += (f"Its values differ on inputs with repeats. {why}" for why in verdict.assumptions)
    if verdict.problem:
        notes += (
            f"Tried in vain: {step.__name__}, but {why}." for step, why in search.declined.items()
        )
    if search.cut_short:
        notes.append(f"The search for workarounds was cut short: {search.cut_short.rstrip('.')}.")
    if verdict.problem and search.is_dynamic and "static" not in search.allowed:
        notes.append(f"Not tried: --allow static, to {ALLOWANCES['static']}.")
    return tuple(notes)
