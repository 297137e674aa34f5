import numpy as np

from mlirinspect.process import Limits
from mlirinspect.records.failure import EXECUTION_STAGE
from mlirinspect.records.pipeline import load_pipeline
from mlirinspect.runtime import PlainJit

DIVIDE = """
func.func @main(%a: i32, %b: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %fine = arith.cmpi ne, %b, %zero : i32
  cf.assert %fine, "division by zero"
  %0 = arith.divsi %a, %b : i32
  return %0 : i32
}"""


def test_one_compilation_serves_several_calls_also_after_one_that_dies(toolchain):
    passes = toolchain.expand(load_pipeline("linalg").between("linalg", "llvm").passes)
    input_sets = [[np.int32(12), np.int32(divisor)] for divisor in (3, 4, 0, 6)]
    with PlainJit().compile(toolchain, DIVIDE, passes, Limits(), 60) as executable:
        first, second, third, fourth = map(executable, input_sets)
    assert (first.outputs, second.outputs, fourth.outputs) == ((4,), (3,), (2,))
    assert (third.failure.stage, third.failure.pass_name) == (EXECUTION_STAGE, None)
