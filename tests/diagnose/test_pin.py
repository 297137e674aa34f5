import json
import stat
from pathlib import Path

import pytest
import torch
from torch import nn

import mlirinspect
from mlirinspect.toolchain import bundled_opt
from tests.programs import F32, I64, fmod, function, line_of, saved, unary
from tests.support import CASES, EXAMPLES, cli


def summary(run):
    return [(each.op, each.pass_name, each.count) for each in run.blockers]


@pytest.mark.parametrize("pipeline", ["tosa", "linalg", "stablehlo"])
def test_a_model_that_lowers_has_no_blocker(mlp_run, pipeline):
    run = mlirinspect.pin(mlp_run, pipeline=pipeline)
    assert run.status == "lowered"
    assert (run.blockers, run.findings.untried) == ((), ())


def test_an_early_blocker_does_not_get_a_later_split_blamed():
    class Model(nn.Module):
        def forward(self, x):
            first, second = torch.cummax(x, 1).values.split([2, 4], dim=1)
            return torch.full_like(first, 3.0) + first, nn.functional.max_pool2d(second[None], 2)

    run = mlirinspect.pin(Model(), (torch.randn(4, 6),))
    [blocker] = run.blockers
    assert (blocker.op, blocker.origins[0].operator) == ("torch.operator", "torch.aten.cummax")
    assert "torch.cummax" in blocker.origins[0].source
    assert run.findings.untried == ()


def test_blockers_of_later_stages_are_listed_with_their_layers():
    run = mlirinspect.pin(EXAMPLES / "two_blockers.py")
    assert summary(run) == [
        ("torch.aten.slice.Tensor", "convert-torch-to-tosa", 1),
        ("tosa.negate", "tosa-to-linalg", 1),
    ]
    origin = run.blockers[1].origins[0]
    assert (origin.module, origin.source) == ("distance", "backwards = -positions")
    assert origin.line == line_of(EXAMPLES / "two_blockers.py", "-positions")
    assert run.blockers[1].other_pipelines == {"linalg": True, "stablehlo": True}


def test_a_producer_that_is_a_blocker_does_not_hide_the_one_that_it_feeds():
    class Model(nn.Module):
        def forward(self, x):
            return torch.tanh(x) + torch.arange(x.shape[0])

    shapes = ({0: torch.export.Dim.DYNAMIC},)
    run = mlirinspect.pin(Model(), (torch.randn(5),), dynamic_shapes=shapes)
    size, arange = run.blockers[:2]
    assert (size.op, size.fed_by) == ("torch.aten.size.int", ())
    assert (arange.op, arange.fed_by) == ("torch.aten.arange.start_step", (size.op,))
    assert run.findings.untried == ()


def three_places_and_a_negation():
    lines = [fmod("a", "x"), unary("b", "tanh", "a"), fmod("c", "b"), fmod("d", "c")]
    lines.append(unary("e", "neg", "i", I64))
    return saved(function(lines, {"d": F32, "e": I64}, f"%x: {F32}, %i: {I64}"))


def test_a_constant_that_a_fold_left_without_a_location_is_traced_by_experiment():
    class Model(nn.Module):
        def forward(self, x):
            hidden = torch.tanh(x)
            # Equal constants are merged into one, which has no location.
            return torch.sigmoid(hidden), torch.zeros(0), torch.zeros(0)

    blocker = mlirinspect.pin(Model(), (torch.randn(3),), to="tosa").blockers[0]
    assert (blocker.op, blocker.notes) == ("torch.vtensor.literal", ())
    assert "torch.zeros(0" in blocker.origins[0].source


def test_a_blocker_that_only_follows_from_an_earlier_one_is_not_listed():
    class Model(nn.Module):
        def forward(self, x):
            # The decomposition of this norm hands on complex numbers, where PyTorch has reals.
            return torch.sigmoid(torch.linalg.vector_norm(x, torch.inf))

    run = mlirinspect.pin(Model(), torch.ones(5, 5, dtype=torch.cfloat), pipeline="linalg")
    assert run.blockers and "torch.aten.sigmoid" not in [each.op for each in run.blockers]


def test_places_with_one_cause_are_counted_as_one_blocker():
    run = mlirinspect.pin(three_places_and_a_negation())
    assert [(op, count) for op, _, count in summary(run)] == [
        ("torch.aten.fmod.Scalar", 3),
        ("tosa.negate", 1),
    ]
    assert [origin.line for origin in run.blockers[0].origins] == [3, 6, 8]


def test_any_job_count_gives_the_same_findings():
    file = three_places_and_a_negation()
    alone, together = (mlirinspect.lower(file, jobs=jobs) for jobs in (1, 3))
    assert alone.findings == together.findings
    assert alone.read(alone.blockers[0].repro) == together.read(together.blockers[0].repro)


def test_an_op_inside_a_region_is_blamed_and_not_the_region():
    branch = f"""%r = torch.prim.If %flag -> ({F32}) {{
      {fmod("a", "x")}
      {unary("b", "tanh", "a")}
      torch.prim.If.yield %b : {F32}
    }} else {{
      torch.prim.If.yield %x : {F32}
    }}"""
    file = saved(function([branch], {"r": F32}, f"%x: {F32}, %flag: !torch.bool"))
    [blocker] = mlirinspect.pin(file, pipeline="linalg", to="linalg").blockers
    assert blocker.op == "torch.aten.fmod.Scalar"
    assert blocker.origins[0].line == line_of(file, "fmod")
    assert blocker.confirmed


def test_blockers_in_a_callee_and_in_another_function_are_both_found():
    callee = function([fmod("a", "x")], {"a": F32}, header="func.func private @helper")
    caller = function([f"%a = call @helper(%x) : ({F32}) -> {F32}"], {"a": F32})
    other = function([unary("a", "neg", "i", I64)], {"a": I64}, f"%i: {I64}", "func.func @other")
    file = saved(callee + caller + other)
    run = mlirinspect.pin(file)
    assert [each.origins[0].line for each in run.blockers] == [
        line_of(file, "fmod"),
        line_of(file, "neg"),
    ]


def test_an_op_in_a_callee_is_blamed_and_not_the_call():
    callee = function([unary("a", "neg", "i", I64)], {"a": I64}, f"%i: {I64}", "func.func @helper")
    call = f"%a = call @helper(%i) : ({I64}) -> {I64}"
    file = saved(callee + function([call], {"a": I64}, f"%i: {I64}"))
    run = mlirinspect.pin(file, pass_pipeline="func.func(convert-torch-to-tosa,tosa-to-linalg)")
    assert summary(run) == [("tosa.negate", "tosa-to-linalg", 1)]
    assert run.findings.untried == ()


def test_ops_that_crash_only_together_are_one_blocker_with_a_backtrace():
    [blocker] = mlirinspect.pin(CASES / "crash_pair_fill_then_compare.mlir", to="tosa").blockers
    assert [each.op for each in blocker.origins] == ["torch.aten.lt.Scalar", "torch.aten.full_like"]
    assert blocker.together_with == ("torch.aten.full_like",)
    assert blocker.failure.signal == "SIGSEGV"
    assert any("comparisonScaleFolder" in frame for frame in blocker.backtrace)


def test_a_runaway_allocation_is_pinned():
    file = CASES / "hang_linalg_boolean_mask.mlir"
    run = mlirinspect.pin(file, pipeline="linalg", to="linalg", memory_limit="200M")
    assert run.failure.kind == "memory"
    assert run.blockers[0].origins[0].op == "torch.aten.index.Tensor"


def test_a_failure_that_does_not_repeat_is_flaky():
    # Once the real compiler has crashed, this one runs a harmless pass instead.
    flaky = Path("flaky-opt").resolve()
    flaky.write_text(
        f"""#!/bin/bash
        if [ -e {flaky}.crashed ]; then
          set -- "${{@//torch-decompose/torch-recompose}}"
        fi
        {bundled_opt()} "$@"
        status=$?
        [ $status -gt 128 ] && touch {flaky}.crashed && kill -SEGV $$
        exit $status"""
    )
    flaky.chmod(stat.S_IRWXU)
    run = mlirinspect.pin(CASES / "crash_var_of_scalar.mlir", opt=flaky, to="torch-backend")
    assert run.failure.kind == "crash"
    assert run.findings.flaky
    assert run.blockers == ()


def test_a_search_out_of_time_says_what_it_left():
    run = mlirinspect.pin(three_places_and_a_negation(), budget=1e-9)
    assert run.blockers == ()
    assert "budget" in run.findings.untried[0]
    assert "tosa, linalg, llvm" in run.findings.untried[0]


def test_pinning_a_run_works_in_place_and_no_diagnose_skips_it():
    done = cli("lower", three_places_and_a_negation(), "--no-diagnose", "-o", "run")
    assert done.returncode == 1
    assert "mlirinspect pin run" in done.stdout
    assert mlirinspect.Run("run").blockers == ()
    result = json.loads(cli("pin", "run", "--json").stdout)
    assert (result["run"], len(result["blockers"])) == ("run", 2)


def test_the_verdict_fits_a_screen_and_says_what_where_and_what_next():
    done = cli("lower", three_places_and_a_negation(), "-o", "run")
    lines = done.stdout.splitlines()
    assert len(lines) <= 24
    assert lines[0].startswith("error[legalize]: torch.aten.fmod.Scalar fails in ")
    assert lines[1] == "  --> program.mlir:3"
    assert "message = failed to legalize" in done.stdout
    assert "1 x tosa.negate" in done.stdout
    assert "next:   mlirinspect bisect run" in lines
