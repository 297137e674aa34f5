"""`replay` after a fix. The compiler before the fix is the wheel's, with one pass made idle."""

import subprocess

import mlirinspect
from mlirinspect.repro.filecheck import check_lines
from tests.programs import saved
from tests.support import need_program


def filecheck():
    return need_program("FileCheck-19")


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
