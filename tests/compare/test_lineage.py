import json

import pytest

import mlirinspect
from mlirinspect.api.comparing import trace
from mlirinspect.compare import History
from mlirinspect.ir.lines.syntax import Role
from mlirinspect.ir.text import strip_locations
from tests.support import EXAMPLES, cli

TANH_LINE = next(
    number
    for number, line in enumerate((EXAMPLES / "mlp.py").read_text().split("\n"), 1)
    if "torch.tanh" in line
)


def at(lineage, run, name):
    return lineage.steps[run.step(name).index]


def test_an_op_is_followed_to_what_it_becomes(mlp_run):
    lineage = trace(mlp_run, "aten.tanh")
    assert [origin.module for origin in lineage.origins] == ["0", "1"]
    assert at(lineage, mlp_run, "torch").op_counts == {"torch.aten.tanh": 2}
    assert at(lineage, mlp_run, "tosa").op_counts == {"tosa.tanh": 2}
    assert at(lineage, mlp_run, "linalg").op_counts["math.tanh"] == 2
    assert at(lineage, mlp_run, "llvm").op_counts["llvm.intr.exp"] == 2


def test_a_python_line_includes_what_it_calls(mlp_run):
    ops = {origin.op for origin in trace(mlp_run, f"mlp.py:{TANH_LINE}").origins}
    assert {"torch.aten.tanh", "torch.aten.add.Tensor", "torch.aten.permute"} <= ops
    assert not {"func.func", "func.return"} & ops


@pytest.mark.parametrize(
    ("what", "modules"),
    [
        ("1", {"1", "1.norm", "1.linear"}),
        ("0.norm", {"0.norm"}),
        ("*.linear", {"0.linear", "1.linear"}),
        ("norm", {"0.norm", "1.norm"}),
    ],
)
def test_a_module_includes_those_inside_it(mlp_run, what, modules):
    assert {origin.module for origin in trace(mlp_run, what).origins} == modules


def test_a_line_a_value_and_a_name_lead_back_to_the_same_origin(mlp_run):
    last = trace(mlp_run, "llvm.intr.exp", "llvm").selected.ops[-1]
    assert [(each.op, each.module) for each in last.origins] == [("torch.aten.tanh", "1")]
    shown = strip_locations(mlp_run.step("llvm").ir).split("\n")
    assert shown[last.line - 1].strip() == last.text
    assert trace(mlp_run, last.line, "llvm").selected.ops == (last,)
    assert trace(mlp_run, last.text.split()[0], "llvm").selected.ops == (last,)


def test_an_op_of_a_later_stage_is_found_without_its_step(mlp_run):
    lineage = trace(mlp_run, "tosa.tanh")
    assert lineage.selected.step.pass_name == "convert-torch-to-tosa"
    assert {origin.op for origin in lineage.origins} == {"torch.aten.tanh"}


def test_a_dropped_location_is_recovered_and_handed_on(mlp_run):
    """linalg-generalize-named-ops gives the body of a matmul no location."""
    for name, step in (("arith.mulf", "linalg-generalize-named-ops"), ("llvm.fmul", "llvm")):
        recovered = [op for op in trace(mlp_run, name, step).selected.ops if op.recovered]
        modules = [origin.module for op in recovered for origin in op.origins]
        assert modules == ["0.linear", "1.linear", "2"]


def test_nearly_every_op_of_the_last_step_has_an_origin(mlp_run):
    history, last = History(mlp_run), mlp_run.steps[-1]
    ops = history.listing(last).has_role(Role.OP)
    found = [ids for ids, is_op in zip(history.origins(last), ops, strict=True) if is_op]
    assert sum(map(bool, found)) > 0.98 * len(found)


def test_a_fused_op_has_several_origins_and_one_without_a_location_has_none(tmp_path):
    source = tmp_path / "casts.mlir"
    source.write_text("""
        func.func @f(%a: i32) -> (i32, i32) {
          %one = arith.constant 1 : i32
          %b = arith.addi %a, %one : i32
          %c = arith.addi %b, %one : i32
          %d = arith.muli %one, %one : i32
          %e = arith.addi %d, %one : i32
          return %c, %e : i32, i32
        }""")
    run = mlirinspect.lower(source, pass_pipeline="builtin.module(canonicalize,strip-debuginfo)")
    for step, recovered in ((1, False), (2, True)):
        (fused,) = trace(run, "arith.addi", step).selected.ops
        assert (sorted(origin.line for origin in fused.origins), fused.recovered) == (
            [3, 5],
            recovered,
        )
    assert "origin unknown" in cli("show", run.path, 1, "--trace", "arith.constant").stdout


@pytest.mark.parametrize(
    ("what", "step", "said"),
    [
        ("aten.tahn", None, "Did you mean 'torch.aten.tanh'"),
        ("mlp.py:1", None, f"nearest lines with ops are {TANH_LINE}"),
        ("llvm.fmul", "tosa", "first appears at step"),
        ("%nothing", "tosa", "no op that defines %nothing"),
        (99999, "tosa", "has no line 99999"),
        ("", None, "Trace an op's name"),
    ],
)
def test_what_cannot_be_traced_gets_a_hint(mlp_run, what, step, said):
    with pytest.raises(mlirinspect.InputError, match=said):
        trace(mlp_run, what, step)


def test_the_command_prints_each_turn_and_json(mlp_run):
    printed = cli("show", mlp_run.path, "--trace", "tanh").stdout
    assert f"mlp.py:{TANH_LINE} in layer 1" in printed
    assert any(
        "convert-torch-to-tosa" in row and "2 x tosa.tanh" in row for row in printed.split("\n")
    )
    found = json.loads(cli("show", mlp_run.path, "tosa", "--trace", "tanh", "--json").stdout)
    assert [op["origins"] for op in found["selected"]["ops"]] == [
        [each["id"]] for each in found["origins"]
    ]
