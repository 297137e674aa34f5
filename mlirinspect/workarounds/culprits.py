"""Finds the calls of a graph that fail as the graph does.

Each distinct call is compiled alone. If the graph gave wrong values, each is run on the operands
that it had there. If no call fails alone, the first node at which the graph begins to fail is found
by bisection, and tried together with the nodes that lead to it.
"""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from torch import fx

from mlirinspect.workarounds import excerpts
from mlirinspect.workarounds.applying import describe, results_of
from mlirinspect.workarounds.edge_cases import edge_cases, example_case, seeded_operands
from mlirinspect.workarounds.excerpts import CallKey, Excerpt
from mlirinspect.workarounds.rewrites.common import name_of
from mlirinspect.workarounds.trials import Expected, Trials, Verdict, coarsest_precision

_CONTEXT_DEPTHS = (1, 2, 4, 8)
_ELEMENTS_PER_CALL = 2**16
"""A call is run on the operands of as many of its nodes as have this many elements in all."""


@dataclass(frozen=True)
class FailingCall:
    """A call that fails, in as small a graph as shows it."""

    node: fx.Node
    excerpt: Excerpt
    example: Sequence[Any]
    problem: str
    is_miscompiled: bool = False

    @property
    def call(self) -> CallKey:
        return CallKey.of(self.node)

    def expected(self, precision: float = 0.0) -> list[Expected]:
        """Compute what PyTorch gives on the example and on each edge case that it accepts."""
        node, module = self.node, self.excerpt.module
        if not has_values(node):
            return []
        cases = (
            example_case(node, self.example),
            *edge_cases(node, self.excerpt.inputs, self.example),
        )
        precision = max(precision, coarsest_precision(module))
        wanted = (Expected.of_op(module, each, precision) for each in cases)
        return [each for each in wanted if each and not _overflows_in_a_sum(each)]


class _Suspect(NamedTuple):
    node: fx.Node
    excerpt: Excerpt
    wanted: list[Expected]


@dataclass
class CulpritFinder:
    trials: Trials
    _refusals: dict[CallKey, str] = field(default_factory=dict)

    def alone(
        self, module: fx.GraphModule, verdict: Verdict, example: Sequence[Any] | None
    ) -> list[FailingCall]:
        """Find the calls that fail alone. Without an example, their operands are seeded."""
        if verdict.wrong_on:
            return list(self._miscompiled(module, verdict.wrong_on.inputs))
        calls = excerpts.distinct_calls(module)
        self._compile([node for call, node in calls.items() if call not in self._refusals])
        refused = {node: Excerpt([node]) for call, node in calls.items() if self._refusals[call]}
        operands = _operands(module, example, refused)
        return [
            FailingCall(node, excerpt, operands[node], self._refusals[CallKey.of(node)])
            for node, excerpt in refused.items()
        ]

    def like(
        self, found: Sequence[FailingCall], example: Sequence[Any] | None
    ) -> list[FailingCall]:
        """Find more calls of a miscompiled op, which only the values in the model had spared."""
        kinds = {_kind(each.node) for each in found if each.is_miscompiled}
        if not kinds:
            return []
        module, known = found[0].node.graph.owning_module, {each.call for each in found}
        others = {
            node: Excerpt([node])
            for call, node in excerpts.distinct_calls(module).items()
            if call not in known and _kind(node) in kinds
        }
        failing = []
        for node, operands in _operands(module, example, others).items():
            wanted = FailingCall(node, others[node], operands, "").expected()
            if problem := self.trials.verdict(others[node].module, wanted).problem:
                failing.append(FailingCall(node, others[node], operands, problem, True))
        return failing

    def together(
        self, module: fx.GraphModule, verdict: Verdict, example: Sequence[Any] | None
    ) -> list[FailingCall]:
        """Find the first group that fails, and list its last node first. Curing one is enough."""
        inputs = verdict.wrong_on.inputs if verdict.wrong_on else example
        work, is_wrong = excerpts.work_in(module), bool(verdict.wrong_on)

        def problem_of(node: fx.Node, excerpt: Excerpt) -> str:
            if not is_wrong:
                return self.trials.refusal(excerpt.module)
            operands = _operands(module, inputs, {node: excerpt})[node]
            wanted = _expected_on(node, excerpt, [operands]) if has_values(node) else []
            return self.trials.verdict(excerpt.module, wanted).problem if wanted else ""

        place = bisect.bisect(work, False, key=lambda n: bool(problem_of(n, Excerpt.up_to(n))))
        for last in work[place : place + 1]:
            for depth in _CONTEXT_DEPTHS:
                group = {last, *excerpts.producers(last, depth)}
                if problem := problem_of(last, excerpt := Excerpt(group)):
                    operands = _operands(module, inputs, {last: excerpt})[last]
                    suspects = sorted(group.intersection(work), reverse=True)
                    return [FailingCall(n, excerpt, operands, problem, is_wrong) for n in suspects]
        return []

    def _compile(self, nodes: Sequence[fx.Node]) -> None:
        """Calls of one op mostly share their fate, and compile much faster side by side."""
        kinds: dict[Any, list[fx.Node]] = {}
        for node in nodes:
            kinds.setdefault(_kind(node), []).append(node)
        modules = {node: Excerpt([node]).module for node in nodes}
        groups = [each for each in kinds.values() if len(each) > 2]
        joined = (excerpts.side_by_side([modules[node] for node in each]) for each in groups)
        outcomes = zip(groups, self.trials.refusals(joined), strict=True)
        cleared = {node for group, refusal in outcomes if not refusal for node in group}
        left = {node: each for node, each in modules.items() if node not in cleared}
        refusals = dict(zip(left, self.trials.refusals(left.values()), strict=True))
        for node in nodes:
            refusal = refusals.get(node) or self._refusal_where_empty(node)
            self._refusals[CallKey.of(node)] = refusal

    def _miscompiled(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Iterator[FailingCall]:
        by_call: dict[CallKey, dict[fx.Node, Excerpt]] = {}
        for node in filter(has_values, excerpts.work_in(module)):
            nodes = by_call.setdefault(CallKey.of(node), {})
            first = next(iter(nodes.values()), None)
            size = max(excerpts.largest_tensor(first.module), 2**10) if first else 0
            if len(nodes) * size < _ELEMENTS_PER_CALL:
                nodes[node] = Excerpt([node])
        parts = {node: each for nodes in by_call.values() for node, each in nodes.items()}
        operands = _operands(module, inputs, parts)
        suspects = []
        for nodes in by_call.values():
            node, excerpt = next(iter(nodes.items()))
            alike = [operands[n] for n, each in nodes.items() if each.is_wired_like(excerpt)]
            if wanted := _expected_on(node, excerpt, alike):
                suspects.append(_Suspect(node, excerpt, wanted))
        small = [each for each in suspects if _is_small(each.excerpt)]
        cleared = self._right_together(small) if len(small) > 2 else set()
        for node, excerpt, wanted in (each for each in suspects if each.node not in cleared):
            verdict = self.trials.verdict(excerpt.module, wanted)
            if verdict.problem:
                example = (verdict.wrong_on or wanted[0].case).inputs
                yield FailingCall(node, excerpt, example, verdict.problem, is_miscompiled=True)

    def _right_together(self, suspects: Sequence[_Suspect]) -> set[fx.Node]:
        """Compiling costs little more for many small calls than for one, and clears most."""
        joined = excerpts.side_by_side([each.excerpt.module for each in suspects])
        turns = range(max(len(each.wanted) for each in suspects))
        cases = [[each.wanted[turn % len(each.wanted)] for each in suspects] for turn in turns]
        results = self.trials.results(
            joined, [[x for e in each for x in e.case.inputs] for each in cases]
        )
        if isinstance(results, str) or any(isinstance(each, str | None) for each in results):
            return set()
        right = {each.node for each in suspects}
        for outputs, wanted in zip(map(iter, results), cases, strict=True):
            for suspect, each in zip(suspects, wanted, strict=True):
                own = list(itertools.islice(outputs, len(each.criterion.outputs)))
                if suspect.node in right and each.error_of(own)[0]:
                    right.remove(suspect.node)
        return right

    def _refusal_where_empty(self, node: fx.Node) -> str:
        """An empty tensor may pass as an argument, and yet be refused where it is made."""
        empty = excerpts.empty_sources(node)
        return self.trials.refusal(Excerpt({*empty, node}).module) if empty else ""


def has_values(node: fx.Node) -> bool:
    """An assertion has no result to compare, and that of `torch.empty` is arbitrary."""
    return bool(results_of(node)) and "empty" not in name_of(node.target)


def _expected_on(node: fx.Node, excerpt: Excerpt, operand_sets: Sequence[Any]) -> list[Expected]:
    precision, cases = (
        coarsest_precision(excerpt.module),
        (example_case(node, x) for x in operand_sets),
    )
    return [*filter(None, (Expected.of_op(excerpt.module, each, precision) for each in cases))]


def _is_small(excerpt: Excerpt) -> bool:
    return excerpts.largest_tensor(excerpt.module) <= _ELEMENTS_PER_CALL


def _kind(node: fx.Node) -> tuple[Any, str]:
    return node.target, describe(node)[-1]


def _overflows_in_a_sum(expected: Expected) -> bool:
    """Whether an overflow gives infinity or NaN depends on the order of terms, which is open."""
    outputs = expected.criterion.outputs.values()
    return expected.case.may_overflow and not all(np.isfinite(each).all() for each in outputs)


def _operands(
    module: fx.GraphModule, inputs: Sequence[Any] | None, parts: dict[fx.Node, Excerpt]
) -> dict[fx.Node, list[Any]]:
    if inputs is None or not parts:
        return {node: seeded_operands(node, each.inputs) for node, each in parts.items()}
    values = excerpts.values_at(module, inputs, {n for each in parts.values() for n in each.inputs})
    return {node: [values[n] for n in each.inputs] for node, each in parts.items()}
