"""Finds a cure for a call that fails: a rewrite that lowers, and is exact as compiled.

The proposals are tried in order, on that op alone. A proposal is itself a graph, so if it fails, or
is wrong even for one infinity, its own culprits are found and cured. For example, `acosh` becomes a
formula with `log1p`. That lowers, but is wrong near 1; of its calls, `log1p` is wrong alone; it
becomes a formula with `log`; and with both rewrites `acosh` passes. A proposal that stays wrong for
extreme values is a cure only under the assumption that they do not occur.
"""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

from torch import fx

from mlirinspect.records.workaround import Attempt
from mlirinspect.workarounds import excerpts
from mlirinspect.workarounds.applying import describe, why_declined
from mlirinspect.workarounds.culprits import CulpritFinder, FailingCall, has_values
from mlirinspect.workarounds.edge_cases import FITS_32_BITS
from mlirinspect.workarounds.excerpts import CallKey, Excerpt
from mlirinspect.workarounds.rewrites import DeclaredRewrite, Rank, rewrites_for
from mlirinspect.workarounds.rewrites.common import name_of
from mlirinspect.workarounds.trials import Expected, Trials, Verdict, try_in_pytorch

_MOST_ELEMENTS = 2**25
"""No rewrite may make a larger tensor than this, unless the op has one as large itself."""
NEEDS_ASSUMPTIONS = "it needs --allow assumptions"
_MOST_OPS, _MOST_WORK, _MOST_WORK_PER_ELEMENT = 3000, 2**29, 256
_MOST_NESTING = 3
_FLOAT32_PRECISION = 1e-5

Rules = dict[CallKey, DeclaredRewrite]


@dataclass(frozen=True)
class Cure:
    culprit: FailingCall
    rules: Rules
    """The culprit's rule comes first, and then those for the calls that its rewrite brings in."""
    module: fx.GraphModule
    """This is the excerpt with the rules applied."""
    verdict: Verdict
    inner: Sequence["Cure"] = ()

    @property
    def assumptions(self) -> tuple[str, ...]:
        """The rewrites state some, and the edge cases that failed show the others."""
        stated = (each.assumes for each in self.rules.values() if each.assumes)
        inherited = (each for cure in self.inner for each in cure.assumptions)
        return tuple(dict.fromkeys((*stated, *self.verdict.unmet, *inherited)))

    @property
    def culprits(self) -> list[FailingCall]:
        return [self.culprit, *(each for cure in self.inner for each in cure.culprits)]


class CureFinder:
    def __init__(
        self, trials: Trials, allowed: Collection[str], attempts: dict[CallKey, list[Attempt]]
    ) -> None:
        """For each culprit, `attempts` gets the proposals that failed, and how."""
        self.trials, self.allowed, self.attempts = trials, allowed, attempts
        self.culprits = CulpritFinder(trials)
        self._cures: dict[tuple[CallKey, int, Rank], Cure] = {}
        self._failed_at: dict[tuple[CallKey, int, Rank], int] = {}

    def cure(self, culprit: FailingCall) -> Cure | None:
        """Return the best cure that needs nothing which the user has not allowed."""
        cure = self._known_cure(culprit, 0, Rank.NARROWING)
        if cure and (needed := _beyond_narrowing(cure)) and "assumptions" not in self.allowed:
            proposal = cure.rules[culprit.call].description
            offer = Attempt(proposal, NEEDS_ASSUMPTIONS, needed)
            self.attempts[culprit.call] = [*dict.fromkeys((*self.attempts[culprit.call], offer))]
            return None
        return cure

    def _known_cure(self, culprit: FailingCall, nesting: int, last: Rank) -> Cure | None:
        key = culprit.call, len(culprit.excerpt.module.graph.nodes), last
        # Deeper down there is less room for inner rewrites, so a failure may not hold higher up.
        if key not in self._cures and nesting < self._failed_at.get(key, _MOST_NESTING + 1):
            # Meanwhile it counts as failed, which ends any cycle of rewrites.
            self._failed_at[key] = nesting
            if cure := self._best_cure(culprit, nesting, last):
                self._cures[key] = cure
        return self._cures.get(key)

    def _best_cure(self, culprit: FailingCall, nesting: int, last: Rank) -> Cure | None:
        """Take the first proposal that is exact, or else the one that assumes least.

        A decomposition that needs rewrites in turn, or much larger tensors, gives way to a rewrite
        for the op.
        """
        wanted, found, failed = cache(culprit.expected), list[Cure](), list[Attempt]()
        if nesting == 0 or culprit.call not in self.attempts:
            self.attempts[culprit.call] = failed
        if excerpts.is_empty(culprit.node):
            failed.append(
                Attempt("any rewrite", "its result has no elements, whatever computes it")
            )
            return None
        for rewrite in rewrites_for(culprit.call.op):
            has_exact = not all(each.assumptions for each in found)
            may_narrow = "narrow" in self.allowed or not (nesting or found)
            if rewrite.rank > (min(last, Rank.FOR_THE_OP) if has_exact else last):
                break
            if rewrite.rank is Rank.NARROWING and not may_narrow:
                break
            outcome = self._propose(culprit, rewrite, wanted, nesting)
            if isinstance(outcome, Cure):
                if not (outcome.assumptions or _is_detour(outcome)):
                    return outcome
                found.append(outcome)
            elif outcome:
                failed.append(Attempt(rewrite.description, outcome))
        return min(found, key=_drawbacks, default=None)

    def _propose(
        self,
        culprit: FailingCall,
        rewrite: DeclaredRewrite,
        expected: Callable[[], list[Expected]],
        nesting: int,
    ) -> Cure | str:
        """Return the cure, or why it is none. A general rewrite that declines gives no reason."""
        if rewrite.rank is Rank.FOLDING:
            if not excerpts.is_constant(culprit.node):
                return ""
            culprit = _with_its_constants(culprit)
            expected = culprit.expected
        original = culprit.excerpt.module
        try:
            node = excerpts.distinct_calls(original)[culprit.call]
            traced = excerpts.trace_once(node, rewrite.rule)
        except Exception as error:
            return why_declined(error) if rewrite.ops else ""
        if rewrite.rank is not Rank.AROUND_THE_OP and _changes_nothing(culprit, traced):
            return ""
        if any(each.users and excerpts.is_empty(each) for each in traced.graph.nodes):
            return "it needs a tensor without elements" if rewrite.ops else ""
        if too_costly := _too_costly(traced, original):
            return too_costly
        is_narrowed = rewrite.rank is Rank.NARROWING
        wanted = culprit.expected(_FLOAT32_PRECISION) if is_narrowed else expected()
        if has_values(culprit.node) and not wanted:
            return "PyTorch gives no repeatable values to judge it by"
        outcome = self._tried(culprit, rewrite, wanted, nesting)
        if is_narrowed and isinstance(outcome, Cure) and "narrow" not in self.allowed:
            return "it works, but needs --allow narrow"
        return outcome

    def _tried(
        self,
        culprit: FailingCall,
        rewrite: DeclaredRewrite,
        wanted: Sequence[Expected],
        nesting: int,
    ) -> Cure | str:
        """Compile the proposal, and cure the calls in it until it is as right as in PyTorch."""
        rules, inner = {culprit.call: rewrite}, list[Cure]()
        module = _rewritten(culprit.excerpt.module, rules)
        in_pytorch = try_in_pytorch(module, wanted)
        if in_pytorch.problem:
            return in_pytorch.problem
        while True:
            verdict = self.trials.verdict(module, wanted)
            curable = (case for why, case in verdict.unmet.items() if why not in in_pytorch.unmet)
            failing = verdict if verdict.problem else Verdict(wrong_on=next(curable, None))
            if not (failing.problem or failing.wrong_on):
                break
            cures = self._inner_cures(module, failing, culprit, rewrite, nesting + 1)
            more = {call: each for cure in cures for call, each in cure.rules.items()}
            if more.keys() <= rules.keys():
                break
            rules |= more | rules
            inner += cures
            module = _rewritten(culprit.excerpt.module, rules)
        proof = verdict if self.trials.engine.can_run else in_pytorch
        return verdict.problem or Cure(culprit, rules, module, proof, inner)

    def _inner_cures(
        self,
        module: fx.GraphModule,
        verdict: Verdict,
        outer: FailingCall,
        rewrite: DeclaredRewrite,
        nesting: int,
    ) -> list[Cure]:
        if nesting > _MOST_NESTING:
            return []
        cures = []
        for culprit in self.culprits.alone(module, verdict, outer.example):
            # General rewrites only recast the op. Stacking them would try every order of them,
            # so in another dtype the op gets only its own rewrites.
            is_recast = not rewrite.ops and culprit.call.op == outer.call.op
            same_dtypes = describe(culprit.node)[-1] == describe(outer.node)[-1]
            if is_recast and (same_dtypes or rewrite.rank is Rank.LAST_RESORT):
                return []
            # What is wrong only for extreme values is not worth the last resorts.
            last = Rank.NARROWING if verdict.problem else Rank.FOR_ANY_OP
            last = Rank.FOR_THE_OP if is_recast else last
            if cure := self._known_cure(culprit, nesting, last):
                cures.append(cure)
            elif not verdict.wrong_on:
                return []
        return cures


def _changes_nothing(culprit: FailingCall, traced: fx.GraphModule) -> bool:
    """The call is still there, or only the primitive that PyTorch defines the op by."""
    calls, namesake = excerpts.distinct_calls(traced), f"prims.{name_of(culprit.node.target)}."
    is_renamed = not culprit.call.op.startswith(namesake) and any(
        each.op.startswith(namesake) for each in calls
    )
    return culprit.call in calls or is_renamed


def _too_costly(traced: fx.GraphModule, original: fx.GraphModule) -> str:
    """The cost shows in the trace, so nothing needs to be compiled or run to refuse it."""
    own, sizes = excerpts.largest_tensor(original), excerpts.tensor_sizes(traced)
    if max(sizes, default=0) > max(_MOST_ELEMENTS, 2 * own):
        return f"it would make a tensor of {max(sizes):,} elements"
    if len(sizes) > _MOST_OPS or sum(sizes) > max(_MOST_WORK, _MOST_WORK_PER_ELEMENT * own):
        return f"it would take {len(sizes):,} ops, on {sum(sizes):,} elements in all"
    return ""


def _is_detour(cure: Cure) -> bool:
    ranks = [each.rank for each in cure.rules.values()]
    after, before = map(excerpts.largest_tensor, (cure.module, cure.culprit.excerpt.module))
    return ranks[0] is Rank.DECOMPOSITION and (len({*ranks}) > 1 or after > 2 * before)


def _drawbacks(cure: Cure) -> tuple[int, int]:
    return len(_beyond_narrowing(cure)), excerpts.largest_tensor(cure.module)


def _beyond_narrowing(cure: Cure) -> tuple[str, ...]:
    """List the cure's assumptions, less those that come with `--allow narrow`."""
    implied = [each.assumes for each in cure.rules.values() if each.rank is Rank.NARROWING]
    implied += [FITS_32_BITS] * bool(implied)
    return tuple(each for each in cure.assumptions if each not in implied)


def _rewritten(module: fx.GraphModule, rules: Rules) -> fx.GraphModule:
    result = copy.deepcopy(module)
    excerpts.apply_to_calls(result, {call: each.rule for call, each in rules.items()})
    return result


def _with_its_constants(culprit: FailingCall) -> FailingCall:
    node = culprit.node
    if len(excerpts.work_in(culprit.excerpt.module)) > 1:
        return culprit
    whole = Excerpt(excerpts.with_ancestors([node]))
    return replace(culprit, excerpt=whole, example=[])
