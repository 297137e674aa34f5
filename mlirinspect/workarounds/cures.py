"""Finds the calls of a graph that fail, and a cure for each.

A graph that fails is taken apart: each distinct call is compiled alone, and for one that fails
the proposals are tried in order, on that op alone. A proposal is itself a graph, so if it fails it
is taken apart in the same way. For example, `acosh` becomes a formula with `log1p`. That lowers,
but is wrong near 1; of its calls, `log1p` is wrong alone; it becomes a formula with `log`; and
with both rewrites `acosh` passes. If no call fails alone, the first node at which the graph
begins to fail is found by bisection, and tried together with the nodes that lead to it.
"""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch import fx

from mlirinspect.wording import first_line
from mlirinspect.workarounds import excerpts
from mlirinspect.workarounds.applying import describe, results_of
from mlirinspect.workarounds.edge_cases import edge_cases, example_case, seeded_operands
from mlirinspect.workarounds.excerpts import CallKey, Excerpt
from mlirinspect.workarounds.rewrites import Rank, Rewrite, rewrites_for
from mlirinspect.workarounds.rewrites.common import name_of
from mlirinspect.workarounds.trials import (
    Expected,
    Trials,
    Verdict,
    coarsest_precision,
    try_in_pytorch,
)

MOST_ELEMENTS = 2**25
"""No rewrite may make a larger tensor than this, unless the op has one as large itself."""
_MOST_NESTING = 3
_CONTEXT_DEPTHS = (1, 2, 4, 8)
_FLOAT32_PRECISION = 1e-5

Rules = dict[CallKey, Rewrite]


@dataclass(frozen=True)
class FailingCall:
    """A call that fails, in as small a graph as shows it."""

    node: fx.Node
    excerpt: Excerpt
    example: Sequence[Any]
    problem: str

    @property
    def call(self) -> CallKey:
        return CallKey.of(self.node)


@dataclass(frozen=True)
class Cure:
    culprit: FailingCall
    rules: Rules
    """For the culprit first, and then for the calls that its rewrite brings in."""
    module: fx.GraphModule
    """The excerpt, cured."""
    verdict: Verdict
    dtypes: dict[CallKey, str] = field(default_factory=dict)
    """Those of the operands of each call that has a rule."""


@dataclass
class CureFinder:
    trials: Trials
    may_narrow: bool = False
    attempts: dict[CallKey, list[tuple[str, str]]] = field(default_factory=dict)
    """For each culprit, the proposals that failed, and how."""
    _cures: dict[tuple[CallKey, int, Rank], Cure | None] = field(default_factory=dict)
    _refusals: dict[CallKey, str] = field(default_factory=dict)
    _dtypes: dict[CallKey, str] = field(default_factory=dict)

    def culprits(
        self, module: fx.GraphModule, verdict: Verdict, example: Sequence[Any] | None
    ) -> list[FailingCall]:
        """The calls that fail alone as the graph does. Without an example, operands are seeded."""
        calls = excerpts.distinct_calls(module)
        alone = {node: Excerpt([node]) for node in calls.values()}
        if not verdict.wrong_on:
            new = {call: node for call, node in calls.items() if call not in self._refusals}
            refusals = self.trials.refusals(alone[node].module for node in new.values())
            for (call, node), refusal in zip(new.items(), refusals, strict=True):
                self._refusals[call] = refusal or self._refusal_where_empty(node)
            alone = {node: each for node, each in alone.items() if self._refusals[CallKey.of(node)]}
        operands = _operands(
            module, verdict.wrong_on.inputs if verdict.wrong_on else example, alone
        )
        found = (
            FailingCall(node, excerpt, operands[node], self._refusals[CallKey.of(node)])
            if not verdict.wrong_on
            else FailingCall(
                node, excerpt, operands[node], self._wrong(node, excerpt, operands[node])
            )
            for node, excerpt in alone.items()
        )
        return [each for each in found if each.problem]

    def culprits_together(
        self, module: fx.GraphModule, verdict: Verdict, example: Sequence[Any] | None
    ) -> list[FailingCall]:
        """The nodes of the first group that fails, the last one first. Curing one is enough."""
        inputs, work = (
            verdict.wrong_on.inputs if verdict.wrong_on else example,
            excerpts.work_in(module),
        )

        def problem_of(node: fx.Node, excerpt: Excerpt) -> str:
            if not verdict.wrong_on:
                return self.trials.refusal(excerpt.module)
            return self._wrong(node, excerpt, _operands(module, inputs, {node: excerpt})[node])

        place = bisect.bisect(work, False, key=lambda n: bool(problem_of(n, Excerpt.up_to(n))))
        for last in work[place : place + 1]:
            for depth in _CONTEXT_DEPTHS:
                group = {last, *excerpts.producers(last, depth)}
                if problem := problem_of(last, excerpt := Excerpt(group)):
                    operands = _operands(module, inputs, {last: excerpt})[last]
                    suspects = sorted(group.intersection(work), reverse=True)
                    return [FailingCall(each, excerpt, operands, problem) for each in suspects]
        return []

    def cure(
        self, culprit: FailingCall, nesting: int = 0, last: Rank = Rank.NARROWING
    ) -> Cure | None:
        """The first proposal that passes.

        One that needs an assumption, or a decomposition that needs rewrites in turn or much
        larger tensors, gives way to a rewrite for the op that does not.
        """
        key = culprit.call, len(culprit.excerpt.module.graph.nodes), last
        self._dtypes[culprit.call] = describe(culprit.node)[0]
        if key not in self._cures:
            # Meanwhile it has no cure, which ends any cycle of rewrites.
            self._cures[key] = None
            self._cures[key] = self._best_cure(culprit, nesting, last)
            if nesting and not self._cures[key]:
                del self._cures[key]
        return self._cures.get(key)

    def expected(self, culprit: FailingCall, precision: float = 0.0) -> list[Expected]:
        node, excerpt = culprit.node, culprit.excerpt
        if _is_uninitialised(node) or not results_of(node):
            return []
        cases = [
            example_case(node, culprit.example),
            *edge_cases(node, excerpt.inputs, culprit.example),
        ]
        precision = max(precision, coarsest_precision(excerpt.module))
        wanted = (Expected.of_op(excerpt.module, each, precision) for each in cases)
        return [each for each in wanted if each]

    def _refusal_where_empty(self, node: fx.Node) -> str:
        """An empty tensor may pass as an argument, and yet be refused where it is made."""
        empty = excerpts.empty_sources(node)
        return self.trials.refusal(Excerpt({*empty, node}).module) if empty else ""

    def _best_cure(self, culprit: FailingCall, nesting: int, last: Rank) -> Cure | None:
        wanted, fallback = self.expected(culprit), None
        failed = self.attempts[culprit.call] = []
        if excerpts.is_empty(culprit.node):
            failed.append(("any rewrite", "its result has no elements, whatever computes it"))
            return None
        if results_of(culprit.node) and not wanted and not _is_uninitialised(culprit.node):
            failed.append(("any rewrite", "PyTorch gives no repeatable values to judge it by"))
            return None
        for rewrite in rewrites_for(culprit.call.op):
            if rewrite.rank > (min(last, Rank.FOR_THE_OP) if fallback else last):
                break
            if rewrite.rank is Rank.NARROWING and nesting and not self.may_narrow:
                break
            outcome = self._propose(culprit, rewrite, wanted, nesting)
            if isinstance(outcome, Cure):
                ranks = {each.rank for each in outcome.rules.values()}
                sizes = map(excerpts.largest_tensor, (outcome.module, culprit.excerpt.module))
                is_costly = len(ranks) > 1 or next(sizes) > 2 * next(sizes)
                is_detour = rewrite.rank is Rank.DECOMPOSITION and is_costly
                if not (outcome.verdict.assumptions or is_detour):
                    return outcome
                if not fallback or _drawbacks(outcome) < _drawbacks(fallback):
                    fallback = outcome
            elif outcome:
                failed.append((rewrite.description, outcome))
        return fallback

    def _propose(
        self, culprit: FailingCall, rewrite: Rewrite, wanted: Sequence[Expected], nesting: int
    ) -> Cure | str:
        """The cure, or why it is none. No reason is given for a general rewrite that declines."""
        if rewrite.rank is Rank.FOLDING:
            if not excerpts.is_constant(culprit.node):
                return ""
            culprit = _with_its_constants(culprit)
            wanted = self.expected(culprit)[: None if culprit.example else 1]
        rules, original = {culprit.call: rewrite}, culprit.excerpt.module
        try:
            traced = excerpts.trace_once(
                excerpts.distinct_calls(original)[culprit.call], rewrite.rule
            )
        except Exception as error:
            why = (
                "it needs static sizes" if "guards are frozen" in str(error) else first_line(error)
            )
            return why if rewrite.ops else ""
        if rewrite.rank is not Rank.WIDENING and _changes_nothing(culprit, traced):
            return ""
        if any(each.users and excerpts.is_empty(each) for each in traced.graph.nodes):
            return "it needs a tensor without elements" if rewrite.ops else ""
        largest = excerpts.largest_tensor(traced)
        if largest > max(MOST_ELEMENTS, 2 * excerpts.largest_tensor(original)):
            return f"it would make a tensor of {largest:,} elements"
        if rewrite.rank is Rank.NARROWING:
            wanted = self.expected(culprit, _FLOAT32_PRECISION)
        module = _rewritten(original, rules)
        in_pytorch = try_in_pytorch(module, wanted)
        if in_pytorch.problem:
            return in_pytorch.problem
        while (verdict := self.trials.verdict(module, wanted)).problem:
            more = self._inner_rules(module, verdict, culprit, rewrite, nesting + 1)
            if more.keys() <= rules.keys():
                return verdict.problem
            rules |= more | rules
            module = _rewritten(original, rules)
        if rewrite.rank is Rank.NARROWING and not self.may_narrow:
            return "it works, but needs --allow narrow"
        dtypes = {call: self._dtypes[call] for call in rules}
        return Cure(
            culprit, rules, module, verdict if self.trials.engine.can_run else in_pytorch, dtypes
        )

    def _inner_rules(
        self,
        module: fx.GraphModule,
        verdict: Verdict,
        outer: FailingCall,
        rewrite: Rewrite,
        nesting: int,
    ) -> Rules:
        rules: Rules = {}
        for culprit in (
            self.culprits(module, verdict, outer.example) if nesting <= _MOST_NESTING else ()
        ):
            # General rewrites only recast the op. Stacking them would try every order of them,
            # so in another dtype the op gets only its own rewrites.
            is_recast = not rewrite.ops and culprit.call.op == outer.call.op
            same_dtypes = describe(culprit.node)[0] == describe(outer.node)[0]
            if is_recast and (same_dtypes or rewrite.rank is Rank.LAST_RESORT):
                return {}
            if cure := self.cure(
                culprit, nesting, Rank.FOR_THE_OP if is_recast else Rank.NARROWING
            ):
                rules |= cure.rules
            elif not verdict.wrong_on:
                return {}
        return rules

    def _wrong(self, node: fx.Node, excerpt: Excerpt, operands: Sequence[Any]) -> str:
        case, precision = example_case(node, operands), coarsest_precision(excerpt.module)
        expected = not _is_uninitialised(node) and Expected.of_op(excerpt.module, case, precision)
        if not (expected and expected.criterion.reference.outputs):
            return ""
        return self.trials.verdict(excerpt.module, [expected]).problem


def _changes_nothing(culprit: FailingCall, traced: fx.GraphModule) -> bool:
    """The call is still there, or only the primitive that PyTorch defines the op by."""
    calls, namesake = excerpts.distinct_calls(traced), f"prims.{name_of(culprit.node.target)}."
    is_renamed = not culprit.call.op.startswith(namesake) and any(
        each.op.startswith(namesake) for each in calls
    )
    return culprit.call in calls or is_renamed


def _drawbacks(cure: Cure) -> tuple[int, int]:
    return len(cure.verdict.assumptions), excerpts.largest_tensor(cure.module)


def _rewritten(module: fx.GraphModule, rules: Rules) -> fx.GraphModule:
    return excerpts.rewritten(module, {call: each.rule for call, each in rules.items()})


def _operands(
    module: fx.GraphModule, inputs: Sequence[Any] | None, parts: dict[fx.Node, Excerpt]
) -> dict[fx.Node, list[Any]]:
    if inputs is None or not parts:
        return {node: seeded_operands(node, each.inputs) for node, each in parts.items()}
    values = excerpts.values_at(module, inputs, {n for each in parts.values() for n in each.inputs})
    return {node: [values[n] for n in each.inputs] for node, each in parts.items()}


def _with_its_constants(culprit: FailingCall) -> FailingCall:
    node = culprit.node
    if len(excerpts.work_in(culprit.excerpt.module)) > 1:
        return culprit
    whole = Excerpt({node, *excerpts.producers(node, len(node.graph.nodes))})
    return replace(culprit, excerpt=whole, example=[])


def _is_uninitialised(node: fx.Node) -> bool:
    return "empty" in name_of(node.target)
