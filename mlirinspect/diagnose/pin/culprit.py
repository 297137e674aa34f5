"""From a site in a stage's input to the op as it enters the failing pass, and back to step 0."""

from collections.abc import Collection, Iterable, Sequence

from mlirinspect.diagnose.case import Case, same_failure, same_failure_ignoring_glue
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.reduce import reductions
from mlirinspect.diagnose.reduce.reducer import Reducer
from mlirinspect.diagnose.reduce.trigger import SameTrigger
from mlirinspect.diagnose.subsets import needed_subset
from mlirinspect.ir import roles
from mlirinspect.ir.edits import cut
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op, Value
from mlirinspect.ir.tensors import is_tensor
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import Pass

_DISTANCES = (0, 1, 2, 4, 8)
_LAST_PASSES = (1, 2)
"""A repro takes two passes where the IR between them does not parse, as before tosa-validate."""


def at_failing_pass(
    module: Module, passes: Sequence[Pass], experiments: Experiments
) -> Case | None:
    """Find the fewest ops that fail as `module` does, and the last passes if those are enough."""
    outcome = experiments.run(module, passes)
    if not outcome or not outcome.failure:
        return None
    failure, passes = outcome.failure, tuple(passes[: outcome.completed + 1])
    # An op is left over by the whole stage: its last pass alone would leave any.
    for count in () if failure.kind is Kind.LEFTOVER or passes[-1].phase else _LAST_PASSES:
        entering = experiments.lower(module, passes[:-count])
        # Printing and parsing resets the order of uses, on which a failure can depend.
        if entering and same_failure(experiments.failure(entering, passes[-count:]), failure):
            module, passes = entering, passes[-count:]
            break
    passes = _stock_if_enough(module, passes, failure, experiments)
    reducer = Reducer(module, SameTrigger(module, passes, failure, experiments))
    module = reducer.run(reductions.OF_OPS)
    return Case(module, passes, experiments.failure(module, passes) or failure).blaming_likeliest()


def in_source(
    source: Graph,
    origins: Collection[int],
    passes: Sequence[Pass],
    failure: Failure,
    blocked: Collection[int],
    experiments: Experiments,
) -> Case | None:
    """Find the fewest ops of step 0 that lead to the failure.

    Locations are only where the search starts: a pattern can give an op its consumer's.
    `blocked` are the origins of blockers that feed this one.
    """
    start = ops_of(source, origins)
    opaque = set(ops_of(source, blocked)).difference(start)

    def fails(ops: Iterable[Op]) -> bool:
        return same_failure_ignoring_glue(
            experiments.failure(cut(source, ops, opaque), passes), failure
        )

    # A fold leaves no location at all.
    for around in (source.near(start, each) for each in _DISTANCES) if start else [source.work]:
        near = [op for op in around if op not in opaque]
        if fails(near):
            # The search keeps early items where it has a choice.
            needed = needed_subset(sorted(near, key=lambda op: op not in start), fails) or start
            if not needed:
                return None
            module = cut(source, needed, opaque)
            culprit = source.in_order([op for op in needed if op in start] or needed)[-1]
            outcome = experiments.run(module, passes)
            assert outcome
            if outcome.failure:
                ran = tuple(passes[: outcome.completed + 1])
                ran = _stock_if_enough(module, ran, outcome.failure, experiments)
                return Case(module, ran, outcome.failure, culprit.id)
    return None


def _stock_if_enough(
    module: Module, passes: tuple[Pass, ...], failure: Failure, experiments: Experiments
) -> tuple[Pass, ...]:
    """Leave out our own passes if the failure does not need them: no other program has them."""
    stock = tuple(each for each in passes if not each.is_own)
    is_enough = stock != passes and same_failure(experiments.failure(module, stock), failure)
    return stock if is_enough else passes


def ops_of(source: Graph, origins: Collection[int]) -> list[Op]:
    """Find the work of step 0 with these origins. An unpack stands for the op that it unpacks."""
    labelled = source.with_origins(origins)
    unpacked = (op.operands[0] for op in labelled if roles.unwraps_result(op.name))
    found = {*labelled, *filter(None, map(source.producer, unpacked))}
    return source.in_order({*filter(source.is_work, found), *found.intersection(source.globals)})


def conditions(graph: Graph, op: Op) -> tuple[str, ...]:
    """Say which operands are dynamic or not constant."""
    found = []
    for index, operand in enumerate(op.operands):
        leaves = leaves_of(graph, operand)
        if any(is_tensor(value.type) and "?" in value.type for value in leaves):
            found.append(f"operand {index} is dynamic")
        if any(roles.is_parameter(value.type) for value in leaves):
            found.append(f"operand {index} is not constant")
    return tuple(found)


def leaves_of(graph: Graph, value: Value) -> list[Value]:
    """List what a value is made of, looking through lists and casts and leaving out constants."""
    producer = graph.producer(value)
    if not producer or not roles.prepares_operand(producer.name):
        return [value]
    if roles.is_parameter(value.type) and producer.name.startswith("torch_c."):
        return [value]
    return [leaf for operand in producer.operands for leaf in leaves_of(graph, operand)]
