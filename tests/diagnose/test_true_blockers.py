"""Each blocker is one that the program has, apart from the others, with all of its places."""

import re

import torch

import mlirinspect
from tests.programs import F32, function, line_of, repro_ir, saved
from tests.support import CASES, need_program

VERDICTS = CASES / "verdicts"


def test_operators_are_blockers_of_their_own_also_in_a_sweep():
    source = VERDICTS / "three_operators.mlir"
    titles = {f'torch.operator "torch.aten.{name}"' for name in ("digamma", "lgamma", "i0")}
    run = mlirinspect.pin(source)
    assert {(each.title, each.count, each.confirmed) for each in run.blockers} == {
        (t, 1, True) for t in titles
    }
    assert {each.cause.op for each in mlirinspect.sweep([source]).blockers} == titles


def test_a_blocker_counts_and_lists_the_ops_that_the_user_wrote():
    class Model(torch.nn.Module):
        def forward(self, x, y):
            return x.split(2, dim=1), y.split(2, dim=1)

    shapes = [{0: torch.export.Dim.DYNAMIC}] * 2
    run = mlirinspect.pin(
        Model(), (torch.rand(3, 6), torch.rand(5, 6)), dynamic_shapes=shapes, to="tosa"
    )
    [blocker] = run.blockers
    assert (blocker.count, blocker.ops) == (2, 6)
    assert [each.op for each in blocker.origins] == ["torch.aten.split_with_sizes"] * 2


def test_an_op_outside_any_function_is_blamed_itself():
    source = VERDICTS / "turbine_globals.mlir"
    run = mlirinspect.lower(
        source, opt=need_program("iree-opt"), pipeline="linalg", then_wheel=True
    )
    blocker = run.blockers[0]
    assert (blocker.op, blocker.confirmed) == ("util.global", True)
    assert blocker.origins[0].line == line_of(source, "util.global private")


def test_a_branch_that_folds_once_its_blocker_is_removed_is_no_blocker():
    branch = f"""%y = torch.prim.If %c -> ({F32}) {{
      %a = torch.operator "torch.aten.digamma"(%x) : ({F32}) -> {F32}
      torch.prim.If.yield %a : {F32}
    }} else {{
      torch.prim.If.yield %x : {F32}
    }}"""
    source = saved(function([branch], {"y": F32}, f"%x: {F32}, %c: !torch.bool"))
    run = mlirinspect.pin(source, pipeline="linalg")
    assert [each.op for each in run.blockers] == ["torch.operator"]


def test_a_repro_keeps_what_made_the_original_fail():
    passes = "one-shot-bufferize{bufferize-function-boundaries}"
    run = mlirinspect.lower(VERDICTS / "loop_two_writes.mlir", pass_pipeline=passes)
    assert run.blockers[0].confirmed
    written = re.search(r"(%\w+) = linalg.fill", repro_ir(run))[1]
    assert f"scf.yield {written} " in repro_ir(run)


def test_a_pass_that_is_slow_to_fail_is_pinned():
    run = mlirinspect.pin(
        VERDICTS / "contract_loop_rank.mlir", pass_pipeline="torch-lower-to-backend-contract"
    )
    assert not run.findings.flaky
    assert run.blockers[0].confirmed
