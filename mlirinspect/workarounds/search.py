"""Searches for the workarounds that get a whole model through.

Each round tries the model, finds the calls that fail as it does, and adds a workaround for each:
a compiler option if one will do, or else a rewrite. It ends when the model lowers and is right, or
when a round adds nothing. Then each workaround is left out in turn, and stays out if the model
passes without it, since an op that fails alone may be folded away in its place.

A quantised model starts with its products in integers, and falls back to floats only if it must.

With `--sizes` the model is a module with a function for each size, and a round works on the first
function that fails.
"""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.proxy_tensor import make_fx

from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.errors import MlirInspectError
from mlirinspect.progress import Progress
from mlirinspect.records.workaround import Attempt
from mlirinspect.wording import first_line
from mlirinspect.workarounds import excerpts, quantised, transforms
from mlirinspect.workarounds.applying import NEEDS_STATIC, why_declined
from mlirinspect.workarounds.culprits import FailingCall
from mlirinspect.workarounds.cures import NEEDS_ASSUMPTIONS, Cure, CureFinder
from mlirinspect.workarounds.edge_cases import seeded_operands
from mlirinspect.workarounds.excerpts import CallKey, Excerpt
from mlirinspect.workarounds.recipe import (
    GRAPH_STEPS,
    LAST_STEPS,
    Programs,
    Recipe,
    Remedy,
    Variant,
    programs_of,
)
from mlirinspect.workarounds.trials import Trials, Verdict
from mlirinspect.workarounds.whole_model import WholeModel, has_shapes_of, verdict_on_paths

_OUT_OF_TIME = "it ran out of time; raise --budget"
_ALWAYS_KEPT = (transforms.with_static_sizes, transforms.functional, quantised.integer_products)
"""The first two lie under all others, and the last is wanted even where the model needs none."""


@dataclass
class WorkaroundSearch:
    variants: Sequence[Variant]
    trials: Trials
    whole: WholeModel
    allowed: Collection[str]
    progress: Progress
    recipe: Recipe = field(default_factory=Recipe)
    verdict: Verdict = field(default_factory=lambda: Verdict("it was not tried"))
    """This is the verdict on the whole model, with the recipe."""
    uncured: dict[CallKey, FailingCall] = field(default_factory=dict)
    attempts: dict[CallKey, list[Attempt]] = field(default_factory=dict)
    declined: dict[Any, str] = field(default_factory=dict)
    """The program does not suit these steps, for these reasons."""
    withheld: set[str] = field(default_factory=set)
    """With these values of `--allow`, more steps would suit the program."""
    cut_short: str = ""
    """If the search did not come to its end, this says why."""
    needs_static: CallKey | None = None
    """This call has no workaround while its sizes are dynamic, so no more were looked for."""
    why_in_floats: str = ""
    """The model's quantised products were tried in integers, and this went wrong."""
    _failing: int = 0

    @property
    def programs(self) -> Programs:
        return self.variants[self._failing].programs

    @property
    def example(self) -> Sequence[Any] | None:
        return self.variants[self._failing].example

    def run(self) -> None:
        self.trials.engine.renew_budget()
        try:
            self._mend()
            if self.verdict.problem and "static" in self.allowed and self.is_dynamic:
                self.recipe = Recipe((Remedy(step=transforms.with_static_sizes),))
                self._mend()
            if not self.verdict.problem:
                self._drop_needless()
            elif self.needs_static:
                # Static sizes make other calls, which will need workarounds of their own.
                self.recipe, self.declined = Recipe(), {}
        except OutOfTime:
            self.cut_short = _OUT_OF_TIME
        except MlirInspectError:
            raise
        except Exception as error:
            # PyTorch can refuse to copy, trace or run a graph in many ways. What was proved stands.
            self.cut_short = f"{type(error).__name__}: {first_line(error)}"

    @property
    def is_dynamic(self) -> bool:
        inputs = (
            node.meta["val"] for node in self.programs.traced.graph.find_nodes(op="placeholder")
        )
        return any(
            isinstance(n, torch.SymInt) for x in inputs if isinstance(x, Tensor) for n in x.shape
        )

    def _mend(self) -> None:
        start, integers = self.recipe, Remedy(step=quantised.integer_products)
        self.why_in_floats = ""
        if self._gives_integers(integers):
            self.recipe = start.plus([integers])
        self._add_workarounds()
        if integers in self.recipe.changes and (why := self._why_not_integers(start)):
            self.recipe, self.why_in_floats = start, why
            self._add_workarounds()

    def _why_not_integers(self, in_floats: Recipe) -> str:
        if not self.verdict.problem:
            is_fused = quantised.has_fused_products(self.programs.imported(self.recipe))
            return "" if is_fused else "their operands needed workarounds that undo the fusion"
        # A call that the model has in floats too would stop it there as well.
        shared = excerpts.distinct_calls(self.programs.applied(in_floats).graph_module).keys()
        is_hopeless = self.cut_short or self.needs_static or shared & self.uncured.keys()
        return "" if is_hopeless else self.verdict.problem

    def _gives_integers(self, change: Remedy) -> bool:
        is_fused = any(each.name == quantised.FUSING_PASS for each in self.trials.passes)
        if not (is_fused and self._is_called_for(change.step)):
            return False
        if not self._can_apply(change):
            self.why_in_floats = self.declined[change.step]
            return False
        return quantised.has_fused_products(self.programs.imported(self.recipe.plus([change])))

    def _add_workarounds(self) -> None:
        self.uncured.clear()
        self.declined.clear()
        self.needs_static = None
        finder = self._finder()
        while True:
            self.progress.status(f"trying the model with {len(self.recipe.changes)} workarounds")
            self.verdict = self._try(self.recipe)
            if not self.verdict.problem:
                self.uncured, self.cut_short = {}, ""
                return
            self._failing = self._first_to_fail()
            found = self._steps() or self._for_calls(finder)
            if not found:
                return
            # Made first, so that the recipe never holds a change that cannot be applied.
            programs_of(self.variants, larger := self.recipe.plus(found))
            self.recipe = larger.merged() if len(self.variants) > 1 else larger
            if any(each.legal_op for each in found):
                finder = self._finder()

    def _finder(self) -> CureFinder:
        trials = self.trials.with_legal_ops(self.recipe.legal_ops)
        return CureFinder(trials, self.allowed, self.attempts)

    def _try(self, recipe: Recipe) -> Verdict:
        trials = self.trials.with_legal_ops(recipe.legal_ops)
        with trials.engine.off_budget():
            verdict = self.whole.verdict(trials, programs_of(self.variants, recipe))
            if verdict.cases and (first := self.variants[0]).example is not None:
                module = first.programs.applied(recipe).graph_module
                on_paths = verdict_on_paths(trials, module, first.example)
                return on_paths if on_paths.problem else verdict
            return verdict

    def _first_to_fail(self) -> int:
        def fails(variant: Variant) -> bool:
            if wrong_on := self.verdict.wrong_on:
                return has_shapes_of(variant.programs.traced, wrong_on.inputs)
            trials = self.trials.with_legal_ops(self.recipe.legal_ops)
            return bool(trials.refusal(variant.programs.imported(self.recipe)))

        failing = (n for n, each in enumerate(self.variants[:-1]) if fails(each))
        return next(failing, len(self.variants) - 1)

    def _is_called_for(self, step: Any) -> bool:
        nodes = self.programs.seen_by(step, self.recipe).graph.nodes
        return any(map(transforms.TRANSFORMS[step].is_for, nodes))

    def _steps(self) -> list[Remedy]:
        changes = (
            Remedy(step=step)
            for step in (*GRAPH_STEPS, *LAST_STEPS, transforms.without_frozen_arguments)
            if not (self.recipe.has(step) or step in (*self.declined, quantised.integer_products))
            and self._is_called_for(step)
        )
        return [each for each in changes if self._can_apply(each)]

    def _can_apply(self, change: Remedy) -> bool:
        """A number that is used as a size, for one, cannot stay in a tensor."""
        assert change.step
        try:
            self.programs.imported(self.recipe.plus([change]))
        except Exception as error:
            self.declined[change.step] = why_declined(error)
            return False
        nodes = self.programs.before_rewrites(self.recipe).graph.nodes
        if "assumptions" not in self.allowed and transforms.assumptions_of(change.step, nodes):
            self.declined[change.step] = NEEDS_ASSUMPTIONS
        if (needed := transforms.TRANSFORMS[change.step].needs) and needed not in self.allowed:
            self.withheld.add(needed)
            return False
        return change.step not in self.declined

    def _for_calls(self, finder: CureFinder) -> list[Remedy]:
        module = self.programs.applied(self.recipe).graph_module
        self.progress.status("compiling each op alone")
        culprits = finder.culprits.alone(module, self.verdict, self.example)
        culprits += finder.culprits.like(culprits, self.example)
        culprits = [
            each for each in culprits if each.call not in {*self.uncured, *self.recipe.rules}
        ]
        if options := [*self._options(finder, culprits)]:
            return options
        cures = []
        for culprit in culprits:
            if cure := self._cure(finder, culprit):
                cures.append(cure)
            elif not self.cut_short and self._fails_for_being_dynamic(finder, culprit):
                self.needs_static = culprit.call
                return []
        if not (cures or self.cut_short):
            self.progress.status("looking for ops that fail together")
            group = finder.culprits.together(module, self.verdict, self.example)
            if group and group[0].call not in {*self.uncured, *self.recipe.rules}:
                tried = (finder.cure(each) for each in group if each.call not in self.recipe.rules)
                cures = [cure for cure in [next(filter(None, tried), None)] if cure]
                self.uncured |= {} if cures else {group[0].call: group[0]}
        by_rewrite: dict[tuple[str, str], list[Cure]] = {}
        for cure in cures:
            call = cure.culprit.call
            by_rewrite.setdefault((call.op, cure.rules[call].name), []).append(cure)
        return [
            Remedy(group, {call: each for cure in group for call, each in cure.rules.items()})
            for group in by_rewrite.values()
        ]

    def _cure(self, finder: CureFinder, culprit: FailingCall) -> Cure | None:
        self.progress.status(f"trying rewrites of {culprit.call.op}")
        try:
            cure = finder.cure(culprit)
        except OutOfTime:
            # The cures that this round has found are still worth a trial.
            self.cut_short = _OUT_OF_TIME
            return None
        if not cure:
            self.uncured[culprit.call] = culprit
        return cure

    def _fails_for_being_dynamic(self, finder: CureFinder, culprit: FailingCall) -> bool:
        if culprit.is_miscompiled or not self.is_dynamic:
            return False
        declined = (each.outcome == NEEDS_STATIC for each in self.attempts.get(culprit.call, ()))
        if isinstance(culprit.node.meta.get("val"), torch.SymInt) or any(declined):
            return not culprit.node.meta.get("unbacked_bindings")
        with contextlib.suppress(RuntimeError):
            return not finder.trials.refusal(make_fx(culprit.excerpt.module)(*culprit.example))
        return False

    def _options(self, finder: CureFinder, culprits: Sequence[FailingCall]) -> Iterator[Remedy]:
        """An option holds for every call of its op, so each of them must pass with it."""
        traced = {node.name: node for node in excerpts.work_in(self.programs.traced.graph_module)}
        asked = {*self.recipe.kept_whole, *self.recipe.legal_ops}
        for culprit in culprits:
            whole = traced.get(_traced_name(culprit.node))
            op = culprit.call.op.removesuffix(".default")
            if whole and whole.target not in asked and whole.target is not culprit.node.target:
                asked.add(whole.target)
                if whole.target in self.programs.table and (
                    cures := _pass_as_they_are(finder.trials, whole, culprit)
                ):
                    yield Remedy(cures, kept_whole=whole.target)
                    continue
            if op not in asked and finder.trials.decomposes:
                asked.add(op)
                legal = finder.trials.with_legal_ops([op])
                if cures := _pass_as_they_are(legal, culprit.node, culprit):
                    yield Remedy(cures, legal_op=op)

    def _drop_needless(self) -> None:
        for change in reversed(self.recipe.changes):
            if len(self.recipe.changes) > 1 and change.step not in _ALWAYS_KEPT:
                self.progress.status("leaving out each workaround in turn")
                verdict = self._try(smaller := self.recipe.without(change))
                if not verdict.problem:
                    self.recipe, self.verdict = smaller, verdict


def _pass_as_they_are(trials: Trials, first: fx.Node, culprit: FailingCall) -> list[Cure]:
    """Return the trials of all calls of the node's op, or none unless each is exact."""
    cures = []
    others = excerpts.distinct_calls(first.graph.owning_module).values()
    for node in (each for each in others if each.target is first.target):
        excerpt = Excerpt([node])
        if trials.refusal(Excerpt({*excerpts.empty_sources(node), node}).module):
            return []
        seeded = FailingCall(node, excerpt, seeded_operands(node, excerpt.inputs), culprit.problem)
        alone = culprit if node is culprit.node else seeded
        verdict = trials.verdict(excerpt.module, alone.expected())
        if verdict.problem or verdict.unmet:
            return []
        cures.append(Cure(alone, {}, excerpt.module, verdict))
    return cures


def _traced_name(node: fx.Node) -> str:
    """Return the name of the node that this one was decomposed from."""
    return next((each.name for each in node.meta.get("from_node") or ()), "")
