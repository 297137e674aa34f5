"""`replay` after a fix. The compiler before the fix is the wheel's, with one pass made idle."""

import subprocess
from pathlib import Path

import pytest

import mlirinspect
from mlirinspect.repro.filecheck import check_lines
from mlirinspect.toolchain import bundled_opt
from tests.programs import F32, I64, function, saved, unary
from tests.support import cli, need_program

BYTES = "!torch.vtensor<[4,6],ui8>"
WITHOUT_A_PASS = """#!/bin/bash
[[ $# == 0 || "$*" == *dump-pass-pipeline* ]] && exec {program} "$@"
mapfile -t edited < <(printf '%s\\n' "$@" | sed -E 's/{idle}(\\{{[^}}]*\\}})?/cse/')
exec {program} "${{edited[@]}}"
"""


def blocked(ir, idle, **options):
    program = Path("unfixed-opt").resolve()
    program.write_text(WITHOUT_A_PASS.format(program=bundled_opt(), idle=idle))
    program.chmod(0o755)
    run = mlirinspect.lower(saved(ir), opt=program, then_wheel=True, no_reasons=True, **options)
    [replayed] = mlirinspect.replay(run, opt=program, then_wheel=True)
    assert (replayed.status, replayed.filecheck) == ("fails", None)
    return run, program


def lit_passes(test, program):
    """Run the test's own RUN line, with `program` as its torch-mlir-opt."""
    command = test.read_text().partition("\n")[0].removeprefix("// RUN: ").replace("%s", str(test))
    command = command.replace("torch-mlir-opt", str(program), 1).replace("FileCheck", filecheck())
    return subprocess.run(["bash", "-o", "pipefail", "-c", command]).returncode == 0


def filecheck():
    return need_program("FileCheck-19")


@pytest.mark.parametrize(
    ("op", "fixed_pass", "pipeline"),
    [
        ("tanh", "convert-torch-to-linalg", "linalg"),
        ("silu", "torch-decompose-complex-ops", "tosa"),
    ],
)
def test_a_fix_in_an_earlier_pass_is_checked_and_gets_a_test_of_that_pass(op, fixed_pass, pipeline):
    ir = function([unary("y", op, "x")], {"y": F32})
    run, unfixed = blocked(ir, fixed_pass, pipeline=pipeline, skip="convert-shape-to-std")
    [replayed] = mlirinspect.replay(run, opt=bundled_opt())
    assert (replayed.status, replayed.unchecked) == ("lowers", None)
    test = replayed.filecheck
    assert test.read_text().startswith(f"// RUN: torch-mlir-opt <%s -{fixed_pass} ")
    assert f"func.func @torch.aten.{op}$basic(" in test.read_text()
    assert lit_passes(test, bundled_opt())
    assert not lit_passes(test, unfixed)

    again = mlirinspect.pin(run.path, opt=unfixed, then_wheel=True)
    assert "filecheck" in {each.role for each in again.blockers[0].files}
    assert test.exists()


@pytest.mark.parametrize(("last_stage", "status"), [("llvm", "changed"), ("tosa", "unproved")])
def test_a_fix_whose_output_fails_in_a_later_pass_does_not_pass(last_stage, status):
    ir = function([unary("y", "neg", "x", I64)], {"y": I64}, f"%x: {I64}")
    run, _ = blocked(ir, "convert-torch-to-tosa", to=last_stage)
    [replayed] = mlirinspect.replay(run, opt=bundled_opt())
    assert replayed.status == status
    assert "tosa-to-linalg" in (replayed.unchecked or replayed.failure.pass_name)


def test_a_fix_that_gives_wrong_values_is_no_fix():
    """Through linalg, the wheel reads the bytes of this op as signed."""
    lines = [
        "%c = torch.constant.float 0.5",
        f"%y = torch.aten.mul.Scalar %x, %c : {BYTES}, !torch.float -> {F32}",
    ]
    ir = function(lines, {"y": F32}, f"%x: {BYTES}")
    run, _ = blocked(ir, "convert-torch-to-linalg", pipeline="linalg")
    done = cli("replay", run.path, "--opt", bundled_opt())
    assert (done.returncode, done.stdout.split()[:2]) == (1, ["wrong", "values"])
    assert not list(run.path.rglob("filecheck.mlir"))


def test_a_repro_without_a_reference_says_that_its_values_are_not_checked():
    ir = """func.func @main(%x: tensor<*xf32>) -> tensor<*xf32> {
      %y = tosa.exp %x : (tensor<*xf32>) -> tensor<*xf32>
      return %y : tensor<*xf32>
    }"""
    run = mlirinspect.lower(saved(ir))
    repro = run.path / run.blockers[0].repro
    repro.write_text(repro.read_text().replace("*x", "2x"))
    [replayed] = mlirinspect.replay(run)
    assert replayed.status == "lowers"
    assert "there is no reference" in replayed.unchecked
    assert "RUN: mlir-opt <%s -tosa-to-linalg " in replayed.filecheck.read_text()


AWKWARD = """\
#map = affine_map<(d0) -> (d0)>
func.func @f(%arg0: tensor<2xf32>, %arg1: i1) -> f32 {
  %0:2 = "test.two"(%arg0) {map = #map, text = "50%off {{x}}", groups = [[0, 1], [2]]} : () -> ()
  %1 = scf.if %arg1 -> (f32) {
    %2 = tensor.extract %arg0[%0#1] : tensor<2xf32>
    scf.yield %2 : f32
  } else {
    %2 = arith.negf %0#0 : f32
    scf.yield %2 : f32
  }
  return %1 : f32
}
"""


def test_checks_ignore_the_names_of_values_but_not_their_uses():
    checks = saved("\n".join(check_lines(AWKWARD)) + "\n", "checks.txt")

    def accepts(ir):
        return subprocess.run([filecheck(), checks], input=ir, text=True).returncode == 0

    assert accepts(AWKWARD)
    assert accepts(AWKWARD.replace("%2", "%other", 2).replace("%arg0", "%x").replace("#map", "#m"))
    assert not accepts(AWKWARD.replace("return %1", "return %0"))
    assert not accepts(AWKWARD.replace("[[0, 1]", "[[0, 2]"))
