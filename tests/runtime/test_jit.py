"""What both runtimes of MLIR's JIT do, and which of them a pipeline gets."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlirinspect.api.planning.passes import make_plan
from mlirinspect.ir.bytecode import resources_in
from mlirinspect.process import Limits
from mlirinspect.records.failure import EXECUTION_STAGE
from mlirinspect.records.options import LoweringOptions
from mlirinspect.records.pipeline import Pass, Stage, load_pipeline
from mlirinspect.runtime import LibraryJit, PlainJit, runtime_for

DIVIDE = """
func.func @main(%a: i32, %b: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %fine = arith.cmpi ne, %b, %zero : i32
  cf.assert %fine, "division by zero"
  %0 = arith.divsi %a, %b : i32
  return %0 : i32
}"""
TO_LLVM = load_pipeline("linalg").between("linalg", "llvm").passes
LOOK_UP = """
func.func @main(%table: tensor<?xf32>, %index: i64) -> f32 {
  %0 = arith.index_cast %index : i64 to index
  %1 = tensor.extract %table[%0] : tensor<?xf32>
  return %1 : f32
}"""
CONVOLVE = """
func.func @main(%x: tensor<?xf32>, %out: tensor<3xf32>) -> tensor<3xf32> {
  %0 = linalg.conv_1d ins(%x, %out : tensor<?xf32>, tensor<3xf32>) outs(%out : tensor<3xf32>)
    -> tensor<3xf32>
  return %0 : tensor<3xf32>
}"""
both = pytest.mark.parametrize("runtime", [PlainJit(), LibraryJit()], ids=lambda each: each.name)


@both
def test_one_compilation_serves_several_calls_also_after_one_that_dies(toolchain, runtime):
    input_sets = [[np.int32(12), np.int32(divisor)] for divisor in (3, 4, 0, 6)]
    with runtime.compile(toolchain, DIVIDE, TO_LLVM, Limits(), 60) as executable:
        first, second, third, fourth = map(executable, input_sets)
    assert (first.outputs, second.outputs, fourth.outputs) == ((4,), (3,), (2,))
    assert (third.failure.stage, third.failure.pass_name) == (EXECUTION_STAGE, None)


@both
@pytest.mark.parametrize(
    ("text", "other"),
    [(LOOK_UP, np.int64(4)), (CONVOLVE, np.ones(3, "f"))],
    ids=["look-up", "convolution"],
)
def test_an_access_out_of_bounds_is_named(toolchain, runtime, text, other):
    with runtime.compile(toolchain, text, TO_LLVM, Limits(), 60) as executable:
        inside, outside = (executable([np.ones(size, "f"), other]) for size in (5, 4))
    assert inside.outputs and not outside.outputs
    assert "out of bounds" in outside.failure.message


def test_the_users_own_code_is_what_runs(toolchain):
    def runtime_of(pipeline, **options):
        plan = make_plan(pipeline, "torch", LoweringOptions(**options), toolchain)
        return type(runtime_for(plan, toolchain))

    shipped = load_pipeline("tosa")
    *before, llvm = shipped.between("torch", "llvm").stages
    tiled = replace(shipped, stages=(*before, Stage("own", (Pass("cse"),)), llvm))
    assert runtime_of(shipped) is runtime_of(shipped, skip=("tosa-to-scf",)) is LibraryJit
    assert runtime_of(tiled) is runtime_of(shipped, skip=("arith-expand",)) is PlainJit


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.binary(min_size=1, max_size=300), st.sampled_from([1, 8, 64])), max_size=4
    )
)
def test_the_data_of_resources_is_found_in_bytecode(toolchain, blobs):
    ops = "".join(
        f"%{n} = arith.constant dense_resource<w{n}> : tensor<{len(data)}xi8>\n"
        for n, (data, _) in enumerate([*blobs, (b"elided", 1)])
    )
    table = ",".join(
        f'w{n}: "0x{alignment.to_bytes(4, "little").hex()}{data.hex()}"'
        for n, (data, alignment) in enumerate(blobs)
    )
    text = f"{ops}{{-# dialect_resources: {{ builtin: {{ {table} }} }} #-}}"
    toolchain.ingest(text, file := Path("resources.mlirbc"), Limits())
    found = {name: bytes(data) for name, data in resources_in(file).items()}
    assert found == {f"w{n}": data for n, (data, _) in enumerate(blobs)}
