"""Why the compiler refused a blocker, in the words of the patterns that declined it.

We listen while the blocker's ops go through the whole stage. The failing pass alone would not do: a
partial conversion declines an op in silence, and only a later pass fails. Nor would the reduced
repro, which may be declined for another reason than the model's own op is.

Some patterns are offered every op, and decline all but their own: "not a supported reduce op". To
tell them, the culprit is renamed to an op that does not exist, and whatever is said about that too
is left out. If nothing remains, the stage has no pattern for the op. That may be because the op
should have been decomposed before it got there, so then we give what its decomposition said.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlirinspect.diagnose.case import Case
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.explain.makers import Makers
from mlirinspect.diagnose.pin.search import Pinned
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Op
from mlirinspect.records.blocker import NO_WORDS, Blocker, Reason
from mlirinspect.records.failure import Kind, headline
from mlirinspect.records.pipeline import DECOMPOSING_PASS, Pass
from mlirinspect.toolchain.listening.trace import OpRef, PassTrace, PatternAttempt

_REFUSALS = Kind.LEGALIZE, Kind.LEFTOVER, Kind.ERROR
_SIMPLIFIERS = "canonicalize", "inline"
"""The patterns of these passes decline nearly every op, and are not meant to lower any."""
_OPERATOR, _NO_SUCH_OP = "torch.operator", "mlirinspect.no_such_op"
_UNKNOWN = (
    "The patterns' reasons are unknown: {}. "
    "To get them, give --opt a build with -DLLVM_ENABLE_ASSERTIONS=ON."
)


def with_reasons(pinned: Pinned, source: Graph | None, experiments: Experiments) -> Blocker:
    """Fill in the blocker's `reasons` and `made_by`. `source` is step 0."""
    blocker, makers = pinned.blocker, Makers(pinned, source, experiments)
    if not (experiments.listens and blocker.confirmed):
        return replace(blocker, made_by=makers.in_pytorch())
    if blocker.kind not in _REFUSALS:
        return replace(blocker, made_by=makers.all())
    if pinned.source_case:
        module, passes = pinned.source_case.module, pinned.source_case.passes
    elif pinned.stage_input:
        module = pinned.stage_input
        passes = tuple(p for p in experiments.plan.passes if p.stage == blocker.failure.stage)
    else:
        module, passes = pinned.case.module, pinned.case.passes
    traces = experiments.listen(module, passes)
    in_stage = [each for each in traces if each.pass_.stage == blocker.failure.stage]
    refused = _refused(blocker.op, in_stage)
    made_by = makers.all(traces, refused) if pinned.source_case else makers.all()
    blocker = replace(blocker, made_by=made_by)
    if why := _why_unheard(blocker, passes, in_stage or traces):
        return blocker.with_note(_UNKNOWN.format(why))
    if reasons := _reasons(in_stage, pinned, experiments):
        return replace(blocker, reasons=reasons)
    if _has_no_pattern(pinned, in_stage):
        decomposing = [each for each in traces if each.pass_.name == DECOMPOSING_PASS]
        return replace(blocker, reasons=_reasons(decomposing, pinned, experiments))
    return blocker


def _why_unheard(blocker: Blocker, passes: Sequence[Pass], traces: Sequence[PassTrace]) -> str:
    if deaf := next((each.deaf for each in traces if each.deaf), ""):
        return deaf
    for last in traces[-1:]:
        if blocker.kind is Kind.LEFTOVER:
            if last.pass_ == passes[-1] and not last.failed:
                return ""
        elif last.failed and last.pass_.name == blocker.pass_name:
            return ""
    return "the failure did not repeat while mlirinspect listened"


def _lowering_attempts(traces: Sequence[PassTrace]) -> Iterator[tuple[Pass, PatternAttempt]]:
    for trace in traces:
        if trace.pass_.name not in _SIMPLIFIERS:
            yield from ((trace.pass_, attempt) for attempt in trace.attempts)


def _refused(name: str, traces: Sequence[PassTrace]) -> OpRef | None:
    """Find the last op of this name that patterns were tried on in vain.

    A conversion stops at the first op that it cannot lower, so that is the one that failed it.
    """
    refused: dict[OpRef, None] = {}
    for _, attempt in _lowering_attempts(traces):
        refused.pop(attempt.op, None)
        if attempt.op.name == name and not attempt.applied:
            refused[attempt.op] = None
    return next(reversed(refused), None)


def _reasons(
    traces: Sequence[PassTrace], pinned: Pinned, experiments: Experiments
) -> tuple[Reason, ...]:
    """Collect what the patterns said when they declined the culprit.

    Greedy patterns count only if no conversion has one: beside that, they are optimisations.
    """
    op, case = _refused(pinned.blocker.op, traces), pinned.case
    declined = [(p, a) for p, a in _lowering_attempts(traces) if a.op == op and not a.applied]
    for in_conversion in (True, False):
        own = [(p, a) for p, a in declined if a.in_conversion == in_conversion]
        passes = dict.fromkeys(p for p, _ in own)
        catch_all = {each for p in passes for each in _said_of_any_op(case, p, experiments)}
        said = (reason for _, attempt in own for reason in _said_by(attempt))
        if reasons := dict.fromkeys(each for each in said if each not in catch_all):
            return tuple(sorted(reasons, key=lambda each: each.text == NO_WORDS))
    return ()


def _said_by(attempt: PatternAttempt) -> list[Reason]:
    texts = [text for each in attempt.said if (text := headline(each))]
    return [Reason(text, attempt.pattern) for text in texts or [NO_WORDS]]


def _said_of_any_op(case: Case, one: Pass, experiments: Experiments) -> Iterator[Reason]:
    culprit = case.culprit
    if culprit.name == _OPERATOR:
        unknown = replace(culprit, properties=f'name = "{_NO_SUCH_OP}"', regions=())
    else:
        unknown = Op(_NO_SUCH_OP, culprit.operands, culprit.results)
    module = case.module.rewrite(lambda op: [unknown if op.id == culprit.id else op])
    for _, attempt in _lowering_attempts(experiments.listen(module, [one])):
        if attempt.op.name == unknown.name:
            yield from _said_by(attempt)


def _has_no_pattern(pinned: Pinned, traces: Sequence[PassTrace]) -> bool:
    """A culprit that no pattern declined may yet have been lowered, to something that fails."""
    blocker, case = pinned.blocker, pinned.case
    is_whole_stage = pinned.source_case or pinned.stage_input
    if blocker.kind is Kind.ERROR or not is_whole_stage or case.culprit not in case.graph.work:
        return False
    # The operators that an earlier pass lowered were other ones.
    attempts = _lowering_attempts(traces[-1:] if blocker.op == _OPERATOR else traces)
    return not any(a.op.name == blocker.op and a.applied and a.in_conversion for _, a in attempts)
