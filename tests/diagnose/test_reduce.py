import json
import os
import re
import shlex
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlirinspect
from mlirinspect.diagnose.case import same_failure
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.reduce import reductions
from mlirinspect.diagnose.reduce.reducer import Reducer
from mlirinspect.diagnose.subsets import needed_subset
from mlirinspect.ir.generic import parse_generic
from mlirinspect.ir.graph import Graph
from mlirinspect.process import Limits
from mlirinspect.records.pipeline import parse_passes
from mlirinspect.run.lowering import Lowering
from mlirinspect.toolchain import Form, bundled_opt
from tests.programs import F32, I64, binary, fmod, function, repro_ir, saved, unary
from tests.support import CASES, EXAMPLES, MLIRINSPECT, cli, need_program

BIN = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def exactly(text):
    return textwrap.dedent(text).strip()


def shell(command, folder):
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | BIN,
        capture_output=True,
        text=True,
        input="",
    )


@pytest.fixture(scope="module")
def negation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("negation")
    lines = [unary("a", "abs", "i", I64), unary("b", "neg", "a", I64), unary("c", "tanh", "x")]
    text = function(lines, {"b": I64, "c": F32}, f"%x: {F32}, %i: {I64}")
    return mlirinspect.reduce(saved(text, folder / "negation.mlir"), output=folder / "run")


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    output = tmp_path_factory.mktemp("crash")
    return mlirinspect.lower(EXAMPLES / "int8_matmul.mlir", pipeline="linalg", output=output)


def test_a_late_failure_reduces_to_one_op_at_each_end(negation):
    assert repro_ir(negation, role="torch") == exactly("""
        func.func @main(%arg0: !torch.vtensor<[2],si64>) -> !torch.vtensor<[2],si64> {
          %0 = torch.aten.neg %arg0 : !torch.vtensor<[2],si64> -> !torch.vtensor<[2],si64>
          return %0 : !torch.vtensor<[2],si64>
        }""")
    assert re.findall(r"= ([\w.]+)", repro_ir(negation)) == ["arith.constant", "tosa.negate"]
    assert negation.blockers[0].explanation == ("fails with si64; lowers with si32 and f32",)


def test_a_matrix_product_shrinks_with_its_sizes_kept_apart(crash):
    a, b, c = (f"!torch.vtensor<[{sizes}],si8>" for sizes in ("3,4", "4,2", "3,2"))
    assert repro_ir(crash) == exactly(f"""
        func.func @main(%arg0: {a}, %arg1: {b}) -> {c} {{
          %0 = torch.aten.mm %arg0, %arg1 : {a}, {b} -> {c}
          return %0 : {c}
        }}""")


def test_constants_and_dynamic_sizes_stay_and_are_explained():
    run = mlirinspect.lower(CASES / "tosa_slice_negative_dynamic.mlir", to="tosa")
    ir = repro_ir(run)
    assert "[?," in ir.splitlines()[0]
    assert "!torch.int" not in ir.splitlines()[0]
    assert re.search(r"torch.constant.int -\d", ir)
    assert any(
        re.match(r"fails with \[\?,\d\]; lowers with \[4,\d\]", s)
        for s in run.blockers[0].explanation
    )


def test_sizes_that_a_view_depends_on_are_not_shrunk():
    source, result = "!torch.vtensor<[6,10,7],f32>", "!torch.vtensor<[60,7],f32>"
    lines = [
        "%c = torch.constant.int -1\n%d = torch.constant.int 7",
        "%l = torch.prim.ListConstruct %c, %d : (!torch.int, !torch.int) -> !torch.list<int>",
        f"%v = torch.aten.view %x, %l : {source}, !torch.list<int> -> {result}",
    ]
    file = saved(function(lines, {"v": result}, f"%x: {source}"))
    run = mlirinspect.reduce(file, test="grep -q aten.view {}")
    assert f"{source}, !torch.list<int> -> {result}" in repro_ir(run)


def test_weights_and_paths_stay_out_of_the_repros():
    weights = ", ".join(["[0.125, 0.25, 0.375, 0.625, 0.75, 0.875]"] * 4)
    lines = [
        f"%w = torch.vtensor.literal(dense<[{weights}]> : tensor<4x6xf32>) : {F32}",
        fmod("a", "w"),
    ]
    run = mlirinspect.lower(saved(function(lines, {"a": F32})).resolve(), pipeline="linalg")
    assert len(run.blockers[0].files) == 5
    for file in run.blockers[0].files:
        text = run.read(file.path).decode()
        assert "3.750000e-01" not in text
        assert str(Path.cwd()) not in text


def test_each_command_in_the_folder_fails_as_the_model_did(negation):
    commands = {file.role: file.command for file in negation.blockers[0].files if file.command}
    assert commands.keys() == {"repro", "torch", "python"}
    folder = Path("copy")
    folder.mkdir()
    for file in negation.blockers[0].files:
        (folder / Path(file.path).name).write_bytes(negation.read(file.path))
    for command in commands.values():
        done = shell(command, folder)
        assert done.returncode == 1
        assert "cast incompatible" in done.stdout + done.stderr
    assert "mlirinspect" not in (folder / "repro.py").read_text()
    issue = (folder / "issue.md").read_text()
    assert all(part in issue for part in (repro_ir(negation), commands["repro"], "torch-mlir 2"))


def test_the_lit_test_expects_every_error():
    run = mlirinspect.lower(CASES / "linalg_integer_pow.mlir", pipeline="linalg", to="linalg")
    lit = (run.path / run.blockers[0].repro).with_name("lit.mlir")
    words = shlex.split(lit.read_text().splitlines()[0].removeprefix("// RUN: torch-mlir-opt %s"))
    assert "expected-error @+2 {{unimplemented: non-floating point dtype}}" in lit.read_text()
    assert subprocess.run([bundled_opt(), lit, *words], capture_output=True).returncode == 0


@pytest.mark.parametrize("debugger", ["gdb", "lldb"])
def test_a_crash_replays_in_a_debugger(crash, debugger):
    need_program(debugger)
    blocker = crash.blockers[0]
    assert "-gt 128" in crash.read(blocker.repro.replace("repro.mlir", "lit.mlir")).decode()
    pasted = shell(blocker.debug_commands[debugger], (crash.path / blocker.repro).parent)
    assert blocker.failure.signal in pasted.stdout
    started = shell(f"mlirinspect replay {crash.path} --debugger {debugger}", ".")
    assert blocker.failure.signal in started.stdout


def test_replay_tells_repros_that_still_fail_from_those_that_lower():
    lines = [fmod("a", "x"), unary("b", "neg", "i", I64)]
    run = mlirinspect.lower(saved(function(lines, {"a": F32, "b": I64}, f"%x: {F32}, %i: {I64}")))
    assert [each.status for each in mlirinspect.replay(run)] == ["fails", "fails"]
    for file in (run.path / run.blockers[1].repro).parent.glob("*.mlir"):
        file.write_text(file.read_text().replace("i64", "i32"))
    done = cli("replay", run.path, "--json")
    assert [each["status"] for each in json.loads(done.stdout)["repros"]] == ["fails", "lowers"]
    assert done.returncode == 1


LOOPS = """
func.func @unrelated(%a: f32) -> f32 { return %a : f32 }
func.func @main(%n: index, %a: i32, %b: i32, %c: i1) -> i32 attributes {note = "drop me"} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %sum = scf.for %i = %zero to %n step %one iter_args(%total = %a) -> i32 {
    %more = arith.addi %total, %b : i32
    %picked = scf.if %c -> i32 {
      %rest = arith.remui %more, %b : i32
      scf.yield %rest : i32
    } else {
      scf.yield %more : i32
    }
    scf.yield %picked : i32
  }
  cf.cond_br %c, ^left, ^right(%sum : i32)
^left:
  %twice = arith.muli %sum, %sum : i32
  cf.br ^right(%twice : i32)
^right(%result: i32):
  return %result : i32
}
"""


def test_the_users_own_check_reduces_any_dialect():
    run = mlirinspect.reduce(saved(LOOPS), test="grep -q arith.remui")
    assert repro_ir(run) == exactly("""
        func.func @main(%arg0: i32, %arg1: i32) -> i32 {
          %0 = arith.remui %arg0, %arg1 : i32
          return %0 : i32
        }""")


def test_a_region_that_is_needed_is_emptied():
    run = mlirinspect.reduce(saved(LOOPS), test="grep -q scf.for {}")
    assert set(re.findall(r"(?:arith|scf|cf)\.\w+", repro_ir(run))) == {
        "arith.constant",
        "scf.for",
        "scf.yield",
    }


def test_a_check_that_never_holds_is_refused():
    done = cli("reduce", saved(LOOPS), "--test", "grep -q no.such.op {}")
    assert done.returncode == 2
    assert "does not hold" in done.stderr


def test_the_best_repro_so_far_survives_an_interrupt():
    # It stalls once the loop is gone, by when a smaller module has been accepted.
    check = "grep -q remui {} && { grep -q scf.for {} || { touch stalled; sleep 60; }; }"
    command = [*MLIRINSPECT, "reduce", saved(LOOPS), "--test", check, "-o", "run"]
    with subprocess.Popen(command) as process:
        while not Path("stalled").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    [best] = Path("run/repros").glob("*/repro.mlir")
    assert "remui" in best.read_text()
    assert "unrelated" not in best.read_text()


@st.composite
def graphs_with_a_planted_op(draw):
    count = draw(st.integers(1, 25))
    planted = draw(st.integers(0, count - 1))
    names, lines = ["x"], []
    for index in range(count):
        name, operands = f"v{index}", [draw(st.sampled_from(names)) for _ in range(2)]
        op = draw(st.sampled_from(["tanh", "sigmoid", "relu", "mul.Tensor", "maximum"]))
        if index == planted:
            lines.append(fmod(name, operands[0]))
        else:
            is_binary = op in ("mul.Tensor", "maximum")
            lines.append(binary(name, op, *operands) if is_binary else unary(name, op, operands[0]))
        names.append(name)
    unused = [
        name
        for name in names[1:]
        if "\n".join(lines).count(f"%{name} ") + "\n".join(lines).count(f"%{name},") == 1
    ]
    return function(lines, dict.fromkeys(unused, F32))


@settings(max_examples=25)
@given(graphs_with_a_planted_op())
def test_an_op_planted_in_a_random_graph_is_what_remains(toolchain, mlp_run, text):
    passes = toolchain.expand(parse_passes("torch-backend-to-linalg-on-tensors-backend-pipeline"))
    module = parse_generic(toolchain.run(text, (), Limits(), form=Form.GENERIC).ir)
    with Experiments(Lowering.of(mlp_run), toolchain, jobs=1) as experiments:
        failure = experiments.failure(module, passes)
        reducer = Reducer(
            module, lambda candidate: same_failure(experiments.failure(candidate, passes), failure)
        )
        reduced = Graph(reducer.run(reductions.OF_OPS))
    assert [op.name for op in reduced.ops.values()] == [
        "func.func",
        "torch.constant.float",
        "torch.aten.fmod.Scalar",
        "func.return",
    ]


@given(
    st.integers(1, 200).flatmap(
        lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), max_size=4))
    )
)
def test_the_search_finds_exactly_the_items_that_are_needed(problem):
    count, needed = problem
    assert needed_subset(range(count), needed.issubset) == sorted(needed)


def test_a_variant_is_not_credited_with_what_inferring_its_types_did():
    run = mlirinspect.lower(CASES / "tosa_roll.mlir", to="tosa")
    assert run.blockers[0].explanation == ("fails with a result of [3,?]; lowers with [3,2]",)
