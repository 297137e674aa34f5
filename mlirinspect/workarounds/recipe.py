"""The workarounds chosen so far, and the program that they make."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from torch.export import ExportedProgram

from mlirinspect.pytorch.export import decompose
from mlirinspect.workarounds import quantised, transforms
from mlirinspect.workarounds.applying import edited
from mlirinspect.workarounds.cures import Cure, Rules
from mlirinspect.workarounds.excerpts import apply_to_calls

Step = Callable[[ExportedProgram], ExportedProgram]
GRAPH_STEPS = (
    transforms.functional,
    transforms.without_effects,
    transforms.unrolled_loops,
    transforms.both_branches,
    transforms.selections_as_masks,
    transforms.without_none_results,
    transforms.scalar_interface_as_tensors,
    transforms.scalars_as_tensors,
    transforms.complex_as_pairs,
    transforms.complex_interface_as_pairs,
    quantised.integer_products,
)
LAST_STEPS = (transforms.listed_weights_as_copies,)
"""These come after the rewrites, which may bring in what they are for."""


@dataclass(frozen=True, eq=False)
class Remedy:
    """One workaround. It has exactly one of `rules`, `legal_op`, `kept_whole` and `step`."""

    cures: Sequence[Cure] = ()
    """The cures come from trials on each call alone. A step has none."""
    rules: Rules = field(default_factory=dict)
    legal_op: str = ""
    """The compiler is not to decompose this op."""
    kept_whole: Any = None
    """This op is left out of the decomposition table."""
    step: Step | None = None


@dataclass(frozen=True)
class Recipe:
    changes: tuple[Remedy, ...] = ()

    def plus(self, changes: Iterable[Remedy]) -> "Recipe":
        return Recipe((*self.changes, *changes))

    def merged(self) -> "Recipe":
        """Make one workaround of the same rewrite of the same op, as several sizes need it."""
        changes: dict[Any, Remedy] = {}
        for each in self.changes:
            first = next(((call.op, rule.name) for call, rule in each.rules.items()), each)
            if known := changes.get(first):
                each = Remedy((*known.cures, *each.cures), known.rules | each.rules)
            changes[first] = each
        return Recipe(tuple(changes.values()))

    def without(self, change: Remedy) -> "Recipe":
        return Recipe(tuple(each for each in self.changes if each is not change))

    def has(self, step: Step) -> bool:
        return any(each.step is step for each in self.changes)

    @property
    def rules(self) -> Rules:
        return {call: rewrite for each in self.changes for call, rewrite in each.rules.items()}

    @property
    def legal_ops(self) -> list[str]:
        return [each.legal_op for each in self.changes if each.legal_op]

    @property
    def kept_whole(self) -> frozenset[Any]:
        return frozenset(each.kept_whole for each in self.changes if each.kept_whole)

    @property
    def graph_steps(self) -> list[Step]:
        """List the steps that come between the decompositions and the rewrites."""
        return [each for each in GRAPH_STEPS if self.has(each)]

    @property
    def last_steps(self) -> list[Step]:
        return [each for each in LAST_STEPS if self.has(each)]


class Programs:
    """Each recipe gets its program here. Decomposing is slow, so it is done once for each table."""

    def __init__(self, traced: ExportedProgram, table: Mapping[Any, Any]) -> None:
        self.traced = traced
        self.table = table
        self._applied: dict[Recipe, ExportedProgram] = {}
        self._made: dict[tuple[Any, ...], ExportedProgram] = {}

    def before_rewrites(self, recipe: Recipe) -> ExportedProgram:
        return self._after(
            recipe.has(transforms.with_static_sizes), recipe.kept_whole, *recipe.graph_steps
        )

    def _after(self, is_static: bool, kept_whole: frozenset[Any], *taken: Step) -> ExportedProgram:
        if (key := (is_static, kept_whole, *taken)) in self._made:
            return self._made[key]
        if taken:
            program = taken[-1](self._after(is_static, kept_whole, *taken[:-1]))
        else:
            traced = transforms.with_static_sizes(self.traced) if is_static else self.traced
            table = {op: how for op, how in self.table.items() if op not in kept_whole}
            program = decompose(traced, table)
        return self._made.setdefault(key, program)

    def applied(self, recipe: Recipe) -> ExportedProgram:
        """Build the program that `apply` of `workarounds.py` returns."""
        if recipe not in self._applied:
            program = self.rewritten(recipe) if recipe.rules else self.before_rewrites(recipe)
            # Once more, so that the constants that the rewrites bring in have their values at hand.
            program = edited(program)
            for step in recipe.last_steps:
                program = step(program)
            self._applied[recipe] = program
        return self._applied[recipe]

    def seen_by(self, step: Step, recipe: Recipe) -> ExportedProgram:
        """Return the program that the step would change, if it were added to the recipe."""
        return self.applied(recipe) if step in LAST_STEPS else self.before_rewrites(recipe)

    def rewritten(self, recipe: Recipe, log: Any = None) -> ExportedProgram:
        rules = {call: each.rule for call, each in recipe.rules.items()}
        return edited(self.before_rewrites(recipe), partial(apply_to_calls, rules=rules, log=log))

    def imported(self, recipe: Recipe) -> ExportedProgram:
        """Build the program that goes to the importer."""
        program = self.applied(recipe)
        if recipe.has(quantised.integer_products):
            program = quantised.spelled_for_fusion(program)
        drops = recipe.has(transforms.without_frozen_arguments)
        return transforms.without_frozen_arguments(program) if drops else program


class Variant(NamedTuple):
    """The model at one size. Without `--sizes` it has just one variant."""

    programs: Programs
    example: Sequence[Any] | None
    """These are the flat inputs, unless the model cannot be run."""
    size: int | None = None


def programs_of(variants: Sequence[Variant], recipe: Recipe) -> dict[int | None, ExportedProgram]:
    return {each.size: each.programs.imported(recipe) for each in variants}
