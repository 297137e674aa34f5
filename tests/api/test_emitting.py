import json
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import mlirinspect
from tests.support import EXAMPLES, cli, need_program

IREE_ON_CPU = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu")


def test_iree_compiles_the_emitted_model_to_the_right_values(mlp_run):
    done = cli("emit", mlp_run.path, "linalg", "-o", "out/model.mlir", "--json")
    assert json.loads(done.stdout)["step"]["stage"] == "linalg"
    compile_it = [need_program("iree-compile"), *IREE_ON_CPU, "out/model.mlir", "-o", "model.vmfb"]
    subprocess.run(compile_it, check=True, capture_output=True)
    model, (x,) = runpy.run_path(str(EXAMPLES / "mlp.py"))["build"]()
    np.save("x.npy", x.numpy())
    arguments = ["--module=model.vmfb", "--function=main", "--input=@x.npy", "--output=@y.npy"]
    subprocess.run([need_program("iree-run-module"), *arguments], check=True, capture_output=True)
    np.testing.assert_allclose(np.load("y.npy"), model(x).detach().numpy(), rtol=1e-5, atol=1e-6)


def test_bytecode_keeps_the_weights(mlp_run):
    assert mlirinspect.emit(mlp_run, 0, output="model.mlirbc").index == 0
    assert Path("model.mlirbc").read_bytes().startswith(b"ML\xefR")
    assert mlirinspect.lower("model.mlirbc", to="tosa").manifest.has_weights


def test_what_cannot_be_emitted_is_refused(mlp_run):
    failed = mlirinspect.lower(EXAMPLES / "slice_negative.mlir", diagnose=False)
    for run, step, output, words in (
        (failed, None, "a.mlir", "did not reach its last stage"),
        (failed, -1, "a.mlir", "failed"),
        (mlp_run, None, mlp_run.source_file, "is part of the run"),
        (mlp_run, None, ".", "is a folder"),
    ):
        with pytest.raises(mlirinspect.InputError, match=words):
            mlirinspect.emit(run, step, output=output)
