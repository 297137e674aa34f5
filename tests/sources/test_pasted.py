"""What people paste into an issue: errors, a gist's page, the file that torch-mlir saved."""

import contextlib
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlirinspect
from mlirinspect.ir.text import strip_locations
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.sources import resolve
from mlirinspect.toolchain import bundled_opt
from tests.importing import capture_with
from tests.support import CASES

SLICE = """\
func.func @main(%x: !torch.vtensor<[1,128,2],f32>) -> !torch.vtensor<[1,0,2],f32> {
  %int-1 = torch.constant.int -1
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %0 = torch.aten.slice.Tensor %x, %int1, %int-1, %int0, %int1 : !torch.vtensor<[1,128,2],f32>, \
!torch.int, !torch.int, !torch.int, !torch.int -> !torch.vtensor<[1,0,2],f32>
  return %0 : !torch.vtensor<[1,0,2],f32>
}
"""
IMAGE = "!torch.vtensor<[1,3,6,6],f32>"
POOL = f"""\
func.func @f(%x: {IMAGE}) -> {IMAGE} attributes {{torch.onnx_meta.opset_version = 18 : si64}} {{
  %a = torch.operator "onnx.Abs"(%x) : ({IMAGE}) -> {IMAGE}
  %p = torch.operator "onnx.LpPool"(%a) {{torch.onnx.auto_pad = "SAME_LOWER", \
torch.onnx.kernel_shape = [3 : si64, 3 : si64]}} : ({IMAGE}) -> {IMAGE}
  return %p : {IMAGE}
}}
"""
ROW = "!torch.vtensor<[4],f32>"
# As `backend_legal_ops` leaves it: the first stage would decompose it, and then it lowers.
SOFTMAX = f"""\
module {{
  func.func @main(%x: {ROW}) -> {ROW} {{
    %int-1 = torch.constant.int -1 loc("model.py":6:0)
    %false = torch.constant.bool false loc("model.py":6:0)
    %0 = torch.aten._softmax %x, %int-1, %false : {ROW}, !torch.int, !torch.bool -> {ROW}
    return %0 : {ROW}
  }}
}}
"""
TO_TOSA = "torch-backend-to-tosa-backend-pipeline"


def error_of(ir, passes=TO_TOSA):
    Path("my model.mlir").write_text(ir)
    command = [bundled_opt(), f"--pass-pipeline=builtin.module({passes})", "my model.mlir"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr


@pytest.fixture
def run_of(toolchain):
    def make(text, name="pasted.txt", **options):
        Path(name).write_text(text)
        return capture_with(toolchain, name, **options)

    return make


def source_of(run):
    return strip_locations(run.steps[0].ir)


def test_an_error_alone_is_rebuilt_and_pinned_to_its_line():
    error = "It says:\n```\n" + error_of(POOL, "torch-onnx-to-torch-backend-pipeline") + "```\n"
    Path("error.txt").write_text(error)
    run = mlirinspect.pin("error.txt", pipeline="linalg")
    [blocker] = run.blockers
    assert blocker.confirmed and blocker.origins[0].operator == "onnx.LpPool"
    assert "see current operation" in error.split("\n")[blocker.origins[0].line - 1]
    assert "rebuilt its torch.operator as a function" in run.notes[0]
    assert "assumed opset" in run.notes[0]


def test_constants_come_from_the_line_that_the_error_quotes(run_of):
    run = run_of(error_of(SLICE))
    assert "%arg0, %int1, %int-1, %int0, %int1 :" in source_of(run)
    assert run.failure.pass_name == "convert-torch-to-tosa"
    assert "for that reason alone" not in run.notes[0]


def test_pythons_error_brings_its_pipeline_and_no_constants(run_of, monkeypatch, tmp_path, capfd):
    from torch_mlir import compiler_utils, ir
    from torch_mlir.dialects import torch

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    torch.register_dialect(context := ir.Context())
    with pytest.raises(compiler_utils.TorchMlirCompilerError) as raised:
        module = ir.Module.parse(SLICE, context)
        compiler_utils.lower_mlir_module(False, compiler_utils.OutputType.TOSA, module)

    traceback = f"Traceback (most recent call last):\n  module = f({{\nError: {raised.value}"
    with pytest.raises(mlirinspect.InputError, match="holds no IR"):
        run_of(traceback)
    run = run_of(capfd.readouterr().err + traceback)
    assert (run.manifest.pipeline.name, run.status) == ("custom", "failed")
    assert "3 scalar or list operands" in run.notes[0]
    saved = run_of(Path("UnnammedModule.mlir").read_text(), "UnnammedModule.mlir")
    assert (saved.steps[0].stage, saved.status) == ("torch-backend", "failed")


def test_a_rebuilt_op_is_not_decomposed_away(run_of):
    assert run_of(error_of(SOFTMAX)).status == "failed"


LOOP = """\
f.mlir:2:3: error: 'scf.for' op is not wanted
f.mlir:2:3: note: see current operation:
%1 = "scf.for"(%arg0, <<UNKNOWN SSA VALUE>>, %arg0, %0#1) ({
^bb0(%arg2: index, %arg3: f32):
  %2 = "arith.addf"(%arg3, %arg1) : (f32, f32) -> f32
  "scf.yield"(%2) : (f32) -> ()
}) : (index, index, index, f32) -> f32
"""


def test_an_op_with_a_region_takes_what_it_captures_as_arguments(run_of):
    run = run_of(LOOP, pass_pipeline="cse")
    assert "(%arg0: index, %arg1: index, %arg2: f32, %arg3: f32) -> f32" in source_of(run)
    assert [each.line for each in run.origins if each.op in ("scf.for", "arith.addf")] == [3, 5]


@pytest.mark.parametrize(
    ("error", "complaint"),
    [
        ("a.mlir:1:2: error: it went wrong\n", "holds no IR"),
        (LOOP[:-30], "cannot read the op"),
        (LOOP.replace("(f32, f32) -> f32", "(f32, f32) -> i1"), "not valid by itself"),
        (
            'note: unknown: see current operation: %0 = "torch.constant.int"() '
            "<{value = 1 : i64}> : () -> !torch.int",
            "an op that uses it was not lowered",
        ),
    ],
    ids=["no op", "cut", "invalid", "constant"],
)
def test_an_error_that_cannot_be_repeated_asks_for_the_module(error, complaint, run_of):
    with pytest.raises(mlirinspect.InputError, match=complaint) as refusal:
        run_of(error)
    assert "UnnammedModule.mlir" in refusal.value.hint


@pytest.mark.parametrize(
    "layout", ["{ir}\n{error}", "$ opt a.mlir\n{error}{loop}The IR:\n{ir}Why?"]
)
def test_ir_beside_its_error_reads_as_the_ir(layout, run_of):
    text = layout.format(ir=SLICE, error=error_of(SLICE), loop=LOOP)
    clean, pasted = run_of(SLICE, to="torch"), run_of(text, to="torch")
    assert source_of(pasted) == source_of(clean)
    assert "left out the error text" in pasted.notes[0]
    [line] = (each.line for each in pasted.origins if each.op == "func.return")
    assert "return %0" in text.split("\n")[line - 1]


def test_ir_that_only_mentions_an_error_is_left_alone(run_of):
    text = (
        '// a.mlir:1:2: error: no\nmodule attributes {a.b = "c:1:2: error: no"} {\n' + SLICE + "}"
    )
    assert run_of(text, to="torch").notes == ()


def test_a_gists_page_reads_as_its_file(run_of):
    rows = "".join(f"| {line} | |\n" for line in SLICE.splitlines())
    page = "Skip to content\n" * 9 + "model.mlir\n| | |\n|---|---|\n" + rows + "Sign up | Log in\n"
    clean, pasted = run_of(SLICE, to="torch"), run_of(page, to="torch")
    assert source_of(pasted) == source_of(clean)
    assert pasted.origins[1].line == 13


def test_the_file_that_torch_mlir_saved_fails_as_it_did_there(run_of, toolchain):
    run = run_of(SOFTMAX, "UnnammedModule (1).mlir", to="tosa")
    assert (run.steps[0].stage, run.status) == ("torch-backend", "failed")
    assert capture_with(toolchain, run.path).failure == run.failure
    assert run_of(SOFTMAX, "UnnammedModule.mlir", to="tosa", from_="torch").status == "lowered"
    renamed = run_of(SOFTMAX, "bug.mlir", to="tosa")
    assert renamed.status == "lowered" and "give --from torch-backend" in renamed.notes[-1]


def test_a_saved_file_whose_first_stage_failed_starts_with_that_stage(run_of):
    run = run_of((CASES / "backend_cummax_unregistered.mlir").read_text(), "UnnammedModule.mlir")
    assert run.failure.stage == "torch-backend"


SCRIPTED = """\
func.func private @Tanh.forward(%self: !torch.nn.Module<"Tanh">,
    %x: !torch.tensor {torch.type_bound = !torch.vtensor<[5],f32>}) -> !torch.tensor {
  %y = torch.aten.tanh %x : !torch.tensor -> !torch.tensor
  return %y : !torch.tensor
}
torch.class_type @Tanh {
  torch.method "forward", @Tanh.forward
}
%m = torch.nn_module {
} : !torch.nn.Module<"Tanh">
"""


def test_torchscript_enters_by_its_own_pipeline(run_of):
    run = run_of(SCRIPTED, to="tosa")
    assert run.step("torch-globalize-object-graph").changed
    assert run.status == "lowered" and "tosa.tanh" in run.steps[-1].op_counts


def test_a_failure_in_torchscript_is_pinned():
    Path("scripted.mlir").write_text(SCRIPTED.replace("aten.tanh", "aten.asin"))
    [blocker] = mlirinspect.pin("scripted.mlir", to="tosa").blockers
    assert blocker.confirmed and blocker.origins[0].line == 3


@given(st.lists(st.sampled_from([*LOOP.splitlines(True), *SLICE.splitlines(True), "^\n", "("])))
def test_no_mix_of_errors_and_ir_gives_a_traceback(toolchain, tmp_path_factory, lines):
    file = tmp_path_factory.getbasetemp() / "mixed.txt"
    file.write_text("".join(lines))
    with contextlib.suppress(mlirinspect.InputError):
        source = resolve(file, None, {})
        assert source.load(file.with_suffix(".mlirbc"), toolchain, Limits(), Progress()).provenance
