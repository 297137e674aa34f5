"""A lowering is a success only if passes ran, left a function, and left only their own dialects."""

import shlex
import shutil

import pytest

import mlirinspect
from mlirinspect import InputError
from tests.programs import function, saved, unary
from tests.support import CASES, EXAMPLES, cli

VERDICTS = CASES / "verdicts"
FLOAT8 = """func.func @main(%x: tensor<4xf8E4M3FN>) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %b = linalg.map ins(%x : tensor<4xf8E4M3FN>) outs(%empty : tensor<4xf32>)
  (%in: f8E4M3FN, %out: f32) {
    %wide = arith.extf %in : f8E4M3FN to f32
    linalg.yield %wide : f32
  }
  return %b : tensor<4xf32>
}"""


@pytest.mark.parametrize(
    ("name", "pipeline"),
    [
        ("rescale", "tosa"),
        ("int8_pool", "tosa"),
        ("loop_with_tensor", "linalg"),
        ("sparse_matmul", "linalg"),
    ],
)
def test_these_reach_pure_llvm(name, pipeline):
    run = mlirinspect.lower(VERDICTS / f"{name}.mlir", pipeline=pipeline)
    assert run.status == "lowered"
    assert [op for op in run.steps[-1].op_counts if not op.startswith("llvm.")] == [
        "builtin.module"
    ]


@pytest.mark.parametrize(
    ("source", "stage", "op"),
    [
        (lambda: VERDICTS / "stablehlo_left_over.mlir", "linalg", "quantize"),
        (lambda: saved(FLOAT8), "llvm", "arith.extf"),
    ],
)
def test_an_op_that_is_left_over_is_a_confirmed_blocker(source, stage, op, monkeypatch):
    run = mlirinspect.lower(source())
    blocker = run.blockers[0]
    assert (run.failure.kind, run.failure.stage, run.steps[-1].failed) == ("leftover", stage, True)
    assert op in blocker.op
    assert (blocker.confirmed, blocker.origins[0].op) == (True, blocker.op)
    assert mlirinspect.replay(run)[0].status == "fails"
    monkeypatch.chdir(shutil.copytree((run.path / blocker.repro).parent, "elsewhere"))
    done = cli(*shlex.split(blocker.files[0].command)[1:])
    assert (done.returncode, "is left over" in done.stdout) == (1, True)


def test_any_around_a_pipeline_stands_for_the_module():
    passes = "any(torch-backend-to-tosa-backend-pipeline)"
    run = mlirinspect.lower(EXAMPLES / "slice_negative.mlir", pass_pipeline=passes, diagnose=False)
    assert run.failure.pass_name == "convert-torch-to-tosa"


@pytest.mark.parametrize(
    "options",
    [
        {"pass_pipeline": "builtin.module(any(torch-backend-to-tosa-backend-pipeline))"},
        {"pass_pipeline": "builtin.module(any(cse, torch-verify-tosa-backend-contract))"},
        {"pass_pipeline": "builtin.module(builtin.module(cse))"},
        {"pass_pipeline": "gpu.module(cse)"},
        {"pass_pipeline": "builtin.module()"},
        {"from_": "tosa", "to": "tosa"},
    ],
)
def test_passes_that_would_not_run_are_refused(options):
    with pytest.raises(InputError, match=r"would not run|no pass would run"):
        mlirinspect.lower(EXAMPLES / "slice_negative.mlir", **options)


def test_any_may_still_stand_for_a_function():
    source = saved(function([unary("y", "tanh", "x")], {"y": "!torch.vtensor<[4,6],f32>"}))
    run = mlirinspect.lower(source, pass_pipeline="builtin.module(any(cse))")
    assert run.status == "lowered"


def test_a_module_whose_functions_are_all_erased_has_not_lowered():
    done = cli("lower", VERDICTS / "private_main.mlir")
    assert done.returncode == 1
    assert "erased every function" in done.stdout
    assert "private" in done.stdout.partition("erased")[2].partition("failed:")[0]
