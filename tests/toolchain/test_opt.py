"""`--opt`, with three real programs: torch-mlir-opt, iree-opt and Debian's mlir-opt."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import mlirinspect
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.pin.search import pin
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.failure import Kind
from mlirinspect.records.pipeline import load_pipeline, parse_passes
from mlirinspect.run.lowering import Lowering
from mlirinspect.toolchain import Form, InvalidIR, OptWithWheel, bundled_opt, find_opt
from mlirinspect.toolchain.opt.program import torch_mlir_folder
from tests.importing import capture_with
from tests.support import CASES, cli, need_program

FAILING = [
    case
    for case in json.loads((CASES / "cases.json").read_text())
    if case["file"].endswith(".mlir") and case["kind"] != "bad-input"
]
SMALL = """\
func.func @twice(%x: i32) -> i32 {
  %a = arith.addi %x, %x : i32
  %b = arith.addi %x, %x : i32
  %c = arith.muli %a, %b : i32
  return %c : i32
}
func.func @calls(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %a = func.call @twice(%x) : (i32) -> i32
  %b = arith.addi %a, %zero : i32
  return %b : i32
}
"""
FLOW = """\
func.func @main(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<2x2xf32>) {
  %0 = util.optimization_barrier %x : tensor<4xf32>
  %1 = flow.tensor.reshape %0 : tensor<4xf32> -> tensor<2x2xf32>
  %2 = util.optimization_barrier %0 : tensor<4xf32>
  return %2, %1 : tensor<4xf32>, tensor<2x2xf32>
}
"""
TANH = """\
module {
  func.func @main(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
    %w = torch.vtensor.literal(dense_resource<w> : tensor<2xf32>) : !torch.vtensor<[2],f32>
    %0 = torch.aten.mul.Tensor %x, %w : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32> loc("block.0"("model.py":7:0))
    %1 = torch.aten.tanh %0 : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
    return %1 : !torch.vtensor<[2],f32>
  }
}
{-#
  dialect_resources: { builtin: {
    w: "0x040000000000803F00000040"
  } }
#-}
"""  # noqa: E501


@pytest.fixture(scope="module")
def program():
    with OptWithWheel(find_opt(str(bundled_opt()))) as opened:
        yield opened


@pytest.fixture
def tanh(tmp_path):
    (tmp_path / "tanh.mlir").write_text(TANH)
    return "tanh.mlir"


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.mlir").write_text(SMALL)
    return "small.mlir"


def passes_to(pipeline, toolchain):
    return toolchain.expand(load_pipeline(pipeline).between("torch", pipeline).passes)


@pytest.mark.parametrize("case", FAILING, ids=lambda case: case["file"])
def test_a_program_fails_as_the_bindings_do(case, program, toolchain, tmp_path):
    passes = passes_to(case["pipeline"], program)
    assert passes == passes_to(case["pipeline"], toolchain)
    limits = Limits(seconds=2 if case["kind"] == "hang" else 60)
    text, stored = (CASES / case["file"]).read_text(), tmp_path / "source.mlirbc"
    assert program.ingest(text, stored, limits) == toolchain.ingest(text, tmp_path / "b", limits)

    own, stock = (each.run(stored, passes, limits) for each in (program, toolchain))

    assert own.failure.pass_name == case["pass"]
    assert (own.completed, own.failure.signature) == (stock.completed, stock.failure.signature)
    if not own.failure.kind.ends_process:
        assert own.failure == stock.failure
    elif case["file"] == "crash_linalg_int8_matmul.mlir":
        assert own.failure.error_before and own.failure.error_before == stock.failure.error_before


@pytest.mark.parametrize("form", [each for each in Form if each is not Form.GENERIC_NAMING_WEIGHTS])
def test_a_program_prints_as_the_bindings_do(form, program, toolchain, tmp_path):
    stored = tmp_path / "source.mlirbc"
    program.ingest(TANH, stored, Limits())
    passes = passes_to("tosa", program)
    own, stock = (
        each.run(stored, passes, Limits(), form=form, fresh=True).ir.rstrip()
        for each in (program, toolchain)
    )
    assert own == stock


def test_every_step_is_that_of_the_bindings(tanh, program, toolchain):
    stock, own = (capture_with(each, tanh, to="tosa") for each in (toolchain, program))
    assert [step.ir for step in own.steps] == [step.ir for step in stock.steps]
    assert own.origins == stock.origins
    assert own.manifest.versions["opt"] == "torch-mlir-opt"
    assert "--opt torch-mlir-opt" in own.manifest.command


def test_a_failing_step_keeps_the_broken_ir_and_a_crash_its_backtrace(program, tmp_path):
    def last_step(file):
        program.ingest((CASES / file).read_text(), tmp_path / "source", Limits())
        *_, last = program.steps(tmp_path / "source", passes_to("linalg", program), Limits())
        return last

    broken = last_step("linalg_avgpool_unbatched.mlir")
    assert broken.failure.kind is Kind.VERIFY
    assert '"linalg.pooling_nchw_sum"' in broken.ir
    crashed = last_step("crash_var_of_scalar.mlir")
    assert (crashed.failure.signal, crashed.ir) == ("SIGSEGV", None)
    assert "Stack dump" in crashed.failure.detail
    assert "Program arguments" not in crashed.failure.detail


def test_invalid_ir_has_its_line(program):
    with pytest.raises(InvalidIR) as invalid:
        program.run("func.func @f() {\n  return %x : i32\n}", (), Limits())
    assert invalid.value.error.location == 'loc("-":2:10)'


def test_a_lacking_stage_is_named_before_the_model_is_even_built(tmp_path):
    (tmp_path / "model.py").write_text("raise SystemExit('was run')")
    done = cli("lower", "model.py", env={"MLIRINSPECT_OPT": str(bundled_opt())})
    assert done.returncode == 2
    assert "torch-mlir-opt cannot run the stage 'linalg'" in done.stderr
    assert "--to tosa" in done.stderr and "--then-wheel" in done.stderr
    assert not (tmp_path / "reports").exists()


def test_the_suggested_command_names_the_program_and_no_skip_is_a_false_cure():
    Path("custom.mlir").write_text("""
        func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
          %0 = "tosa.custom"(%a) {operator_name = "x", domain_name = "y", implementation_attrs = ""}
            : (tensor<4xf32>) -> tensor<4xf32>
          return %0 : tensor<4xf32>
        }""")
    done = cli("lower", "custom.mlir", "--opt", need_program("mlir-opt-19"), "--to", "linalg")
    [suggested] = re.findall(r"^next: +mlirinspect (.*)", done.stdout, re.MULTILINE)
    followed = cli(*shlex.split(suggested), "--json")
    assert json.loads(followed.stdout)["bisection"]["helpful_skips"] == []


def test_the_wheel_goes_on_where_the_program_ends(tanh, toolchain):
    stock = capture_with(toolchain, tanh)
    both = mlirinspect.lower(stock, opt=bundled_opt(), then_wheel=True)
    assert both.status == "lowered"
    assert [step.op_counts for step in both.steps] == [step.op_counts for step in stock.steps]


def test_passes_without_a_name_are_borrowed_or_else_left_in_their_pipeline(program, tanh):
    borrowed = capture_with(program, tanh, to="tosa")
    assert "the installed torch-mlir runs tosa-layerwise" in borrowed.notes[0]
    with OptWithWheel(program.opt) as distant:
        distant._versions_apart = 2
        whole = capture_with(distant, tanh, to="tosa")
    assert whole.steps[-1].pass_name == "torch-backend-to-tosa-backend-pipeline"
    assert (whole.steps[-1].op_counts, whole.notes) == (borrowed.steps[-1].op_counts, ())


def test_an_older_program_hands_over_as_text(tmp_path):
    (tmp_path / "t.mlir").write_text(
        "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n"
        "  %0 = tosa.tanh %x : (tensor<2xf32>) -> tensor<2xf32>\n"
        "  return %0 : tensor<2xf32>\n}\n"
    )
    with OptWithWheel(find_opt(need_program("mlir-opt-19")), then_wheel=True) as opened:
        run = capture_with(opened, "t.mlir")
        assert opened.run(run.source_file, run.manifest.plan.passes, Limits()).failure is None
    assert (run.status, run.steps[-1].stage) == ("lowered", "llvm")
    assert run.notes[-1] == "the installed torch-mlir runs these stages: llvm"


def test_the_wheel_reads_the_chlo_ops_that_a_program_hands_over(tanh):
    run = mlirinspect.lower(tanh, opt=bundled_opt(), pipeline="stablehlo", to="stablehlo")
    assert run.status == "lowered"
    assert any(op.startswith("chlo.") for step in run.steps for op in step.op_counts)


def test_a_program_with_newer_bytecode_hands_over_as_text(tanh):
    options = {"opt": need_program("iree-opt"), "pipeline": "linalg", "then_wheel": True}
    run = mlirinspect.lower(tanh, **options)
    assert (run.status, run.steps[-1].stage) == ("lowered", "llvm")
    assert "origin:" in run.steps[-1].ir
    np.savez("x.npz", np.ones(2, np.float32))
    assert mlirinspect.check(tanh, inputs="x.npz", **options).check.outputs[0].matches


def test_a_run_never_starts_the_program_that_made_it(program, tanh):
    again = mlirinspect.lower(capture_with(program, tanh, to="tosa"))
    assert ("opt" in again.manifest.versions, again.notes) == (False, ())


@pytest.mark.parametrize("name", ["mlir-opt-19", "iree-opt"])
def test_each_pass_runs_on_every_function_before_the_next(name, small):
    pipeline = "builtin.module(func.func(cse,canonicalize),inline)"
    run = mlirinspect.lower(small, pass_pipeline=pipeline, opt=need_program(name))
    assert [step.op_counts["arith.addi"] for step in run.steps] == [3, 2, 1, 2]
    assert run.origins[2].position == "small.mlir:2"


def test_an_older_program_takes_what_the_wheel_imported(small, toolchain):
    first = capture_with(toolchain, small, pass_pipeline="cse")
    again = mlirinspect.lower(first, opt=need_program("mlir-opt-19"))
    assert again.manifest.versions["llvm"].startswith("19.")
    assert again.steps[1].op_counts == first.steps[1].op_counts


def test_a_program_with_hardly_any_passes_works(tmp_path):
    (tmp_path / "m.mlir").write_text(
        "module {\n  module @inner {}\n  %0 = builtin.unrealized_conversion_cast to i32\n}\n"
    )
    minimal = need_program("mlir-minimal-opt-canonicalize-19")
    run = mlirinspect.lower("m.mlir", pass_pipeline="canonicalize,canonicalize", opt=minimal)
    assert [step.ops for step in run.steps] == [3, 2, 2]


def test_a_wrapper_script_does_not_hide_a_signal(tmp_path):
    wrapper = tmp_path / "my öpt"
    wrapper.write_text(f'#!/bin/sh\n"{bundled_opt()}" "$@"\nexit $?\n')
    wrapper.chmod(0o755)
    wrapped = OptWithWheel(find_opt(str(wrapper)))
    text = (CASES / "crash_var_of_scalar.mlir").read_text()
    assert wrapped.run(text, passes_to("linalg", wrapped), Limits()).failure.signal == "SIGSEGV"


def test_a_wheels_command_stands_for_the_program_behind_it():
    assert find_opt("torch-mlir-opt").path.samefile(bundled_opt())


@pytest.mark.parametrize(
    ("passes", "complaint"),
    [
        ("canonicalise", "Did you mean 'canonicalize'"),
        ("canonicalize{top-dwn=1}", "Did you mean 'top-down'"),
        ("cse,convert-torch-to-tosa", "runs only on func.func"),
    ],
)
def test_a_refused_pass_is_explained(passes, complaint, program, toolchain):
    for each in (program, toolchain):
        with pytest.raises(mlirinspect.InputError, match=complaint):
            each.expand(parse_passes(passes))


def test_a_wrong_program_is_refused(small):
    for wrong, complaint in (
        ("build/bin/none", "does not exist"),
        (small, "not an executable"),
        (shutil.which("true"), "has no --pass-pipeline"),
    ):
        with pytest.raises(mlirinspect.InputError, match=complaint):
            mlirinspect.lower(small, opt=wrong)


# Pinning a hang waits out many time limits, and the test above has compared the hang itself.
@pytest.mark.parametrize(
    "case", [case for case in FAILING if case["kind"] != "hang"], ids=lambda case: case["file"]
)
def test_a_program_gives_the_culprits_of_the_bindings(case, program, toolchain):
    def culprits(using):
        options = {"pipeline": case["pipeline"], "to": case["pipeline"]}
        run = capture_with(using, CASES / case["file"], **options)
        with Experiments(Lowering.of(run), using, jobs=1) as experiments:
            blockers = [each.blocker for each in pin(experiments, Progress()).pinned]
        return [(each.op, each.failure.signature, each.origins) for each in blockers]

    own = culprits(program)
    assert case["origin"] in {origin.op for origin in own[0][2]}
    assert own == culprits(toolchain)


def test_a_dialect_that_the_wheel_lacks_is_captured_pinned_and_reduced(tmp_path):
    (tmp_path / "flow.mlir").write_text(FLOW)
    passes = "cse,iree-stream-verify-lowering-to-tensors"
    with pytest.raises(mlirinspect.InputError, match="name iree-opt with --opt"):
        mlirinspect.lower("flow.mlir", pass_pipeline=passes)

    run = mlirinspect.lower("flow.mlir", pass_pipeline=passes, opt=need_program("iree-opt"))

    assert [step.failed for step in run.steps] == [False, False, True]
    [blocker] = run.blockers
    assert (blocker.op, blocker.origins[0].line, blocker.confirmed) == (
        "flow.tensor.reshape",
        3,
        True,
    )
    repro = run.read(blocker.repro).decode()
    assert "flow.tensor.reshape %arg0" in repro and "util." not in repro
    assert [each.status for each in mlirinspect.replay(run, opt="iree-opt")] == ["fails"]


def test_a_build_on_the_pythonpath_is_used(tmp_path):
    package = tmp_path / "build" / "python_packages" / "torch_mlir" / "torch_mlir"
    package.mkdir(parents=True)
    for entry in torch_mlir_folder().iterdir():
        (package / entry.name).symlink_to(entry)
    path = os.pathsep.join([str(package.parent), os.environ.get("PYTHONPATH", "")])
    done = cli("doctor", "--json", env={"PYTHONPATH": path, "MLIRINSPECT_OPT": ""})
    [build] = json.loads(done.stdout)["toolchains"]
    assert (build["path"], build["versions"]["torch-mlir"]) == (str(package), "own build")
    assert build["trial"] == "lowers a tanh from torch to llvm"


def test_doctor_tells_what_a_program_can_run():
    done = cli("doctor", "--opt", need_program("mlir-opt-19"))
    assert done.returncode == 0
    own = done.stdout.partition("mlir-opt-19")[2]
    assert "✗ torch-backend  ✗ tosa  ✓ linalg" in own
    assert "optimized" in own and "lowers a tanh from tosa to linalg" in own


def test_doctor_says_why_the_bindings_do_not_load(tmp_path):
    (tmp_path / "torch_mlir").mkdir()
    (tmp_path / "torch_mlir" / "__init__.py").write_text("raise ImportError('half built')")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    done = cli("doctor", env={"PYTHONPATH": path})
    assert done.returncode == 3
    assert "half built" in done.stdout
