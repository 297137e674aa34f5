"""How results are ranked, and compared with a baseline's."""

import pytest
from msgspec.structs import replace

from mlirinspect.records.failure import Kind
from mlirinspect.sweeps import Cause, CheckResult, Result
from mlirinspect.sweeps.baseline import compare
from mlirinspect.sweeps.ranking import rank

STAGES = ("torch", "tosa", "linalg", "llvm")
ERROR = Result(model="m", source="m", pipeline="tosa", status="error", error="no network")


def result(*ops, at="tosa", to="llvm", model="m", pipeline="tosa", says="no 1", untried=()):
    blockers = tuple(
        Cause(op=op, kind=Kind.ERROR, stage=at, pass_name="p", message=says) for op in ops
    )
    stages = dict.fromkeys(STAGES[: STAGES.index(to) + 1], "lowered")
    if ops:
        stages |= dict.fromkeys(STAGES[STAGES.index(at) :], "unreached") | {at: "failed"}
    return Result(
        model=model,
        source=model,
        pipeline=pipeline,
        status="failed" if ops else "lowered",
        stages=stages,
        failure=blockers[0] if ops else None,
        blockers=blockers,
        untried=untried,
    )


def checked(*wrong_ops):
    check = CheckResult(reference="PyTorch", matches=not wrong_ops, tried_on="the example only")
    return replace(result(*wrong_ops), stages=result().stages, check=check)


UNPROVED = replace(result(), status="unproved", unproved=("it was not run",))


def test_blockers_rank_by_models_and_unblock_only_where_the_search_was_whole():
    ranked = rank(
        [
            result("rare", model="a"),
            result("rare", model="a", pipeline="linalg"),
            result("common", "other", model="b"),
            result("common", model="c", says="no 2"),
            result("common", model="d", untried=("out of time",)),
        ]
    )
    assert [(each.cause.op, each.blocks, each.unblocks, each.places) for each in ranked] == [
        ("common", ("b", "c", "d"), ("c",), 3),
        ("rare", ("a",), ("a",), 1),
        ("other", ("b",), (), 1),
    ]


@pytest.mark.parametrize(
    ("before", "after", "verdicts"),
    [
        (result(), result(), []),
        (result("x"), result("x", says="no 2"), []),
        (result(), result("x"), ["regression"]),
        (result("x"), result(), ["fix"]),
        (result("x", at="linalg"), result("x"), ["regression"]),
        (result("x"), result("y", at="linalg"), ["fix"]),
        (result("x"), result("x", "y"), ["regression"]),
        (result("x", "y"), result("x"), ["fix"]),
        (result("x", untried=("out of time",)), result("x", "y"), ["changed"]),
        (result("x"), result("x", says="reworded"), ["changed"]),
        (result(to="tosa"), result("x", at="llvm"), ["changed"]),
        (result(), checked(), []),
        (checked(), checked("x"), ["regression"]),
        (result("x"), checked("x"), ["regression"]),
        (ERROR, checked("x"), ["regression"]),
        (checked("x"), checked("x"), []),
        (checked("x"), checked("x", "y"), ["regression"]),
        (checked("x"), checked(), ["fix"]),
        (checked("x"), result(), ["changed"]),
        (checked("x"), UNPROVED, ["changed"]),
        (checked(), UNPROVED, ["regression"]),
        (UNPROVED, UNPROVED, []),
        (UNPROVED, result("x"), ["regression"]),
        (UNPROVED, checked(), ["fix"]),
        (result("x"), ERROR, ["regression"]),
        (ERROR, result("x"), ["changed"]),
        (result(), result("x", model="new"), ["added", "removed"]),
    ],
)
def test_verdicts(before, after, verdicts):
    assert [each.verdict for each in compare([before], [after])] == verdicts
