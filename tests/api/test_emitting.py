import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mlirinspect
from mlirinspect.records.pipeline import named_pipelines
from tests.support import CASES, EXAMPLES, cli, need_program

IREE_ON_CPU = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu")
PARSE = """
import sys
from torch_mlir import ir
from mlirinspect.toolchain.bindings.context import context
for file in sys.argv[1:]:
    ir.Module.parseFile(file, context())
"""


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


@pytest.mark.parametrize("pipeline", sorted(named_pipelines().keys() - {"iree"}))
def test_every_stage_of_every_pipeline_parses_in_another_process(pipeline):
    run = mlirinspect.lower(EXAMPLES / "mlp.py", pipeline=pipeline)
    steps = [*dict.fromkeys(step.stage for step in run.steps)]
    steps += ["tosa-validate"] * ("tosa-profile" in steps)
    files = [f"{step}{suffix}" for step in steps for suffix in (".mlir", ".mlirbc")]
    for file in files:
        mlirinspect.emit(run, Path(file).stem, output=file)
    done = subprocess.run([sys.executable, "-c", PARSE, *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_irees_phases_parse_with_its_own_parser():
    run = mlirinspect.lower(EXAMPLES / "mlp.py", pipeline="iree")
    _, first, *_, last = dict.fromkeys(step.stage for step in run.steps)
    for stage, file in ((first, "first.mlirbc"), (last, "last.mlir")):
        mlirinspect.emit(run, stage, output=file)
        done = subprocess.run([need_program("iree-opt"), file], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ["model.mlir", "model.mlirbc"])
def test_only_what_emit_wrote_is_replaced(mlp_run, name):
    file = Path(name)
    file.touch()
    for step in (0, "tosa"):
        mlirinspect.emit(mlp_run, step, output=file)
    assert mlirinspect.lower(file).steps[0].stage == "tosa"
    edited = file.read_bytes().replace(b"tosa.", b"mine.").replace(b"origin:", b"source:")
    for mine in (b"x = 1", (EXAMPLES / "view_inferred.mlir").read_bytes(), edited):
        file.write_bytes(mine)
        with pytest.raises(mlirinspect.InputError, match="--force"):
            mlirinspect.emit(mlp_run, 0, output=file)
        assert file.read_bytes() == mine
    mlirinspect.emit(mlp_run, 0, output=file, force=True)
    assert b"torch" in file.read_bytes()


def test_a_link_stays_a_link_and_a_pipe_gets_the_text(mlp_run):
    Path("link.mlir").symlink_to("real.mlir")
    mlirinspect.emit(mlp_run, 0, output="link.mlir")
    assert Path("link.mlir").is_symlink()
    assert Path("real.mlir").read_text() in cli("emit", mlp_run.path, 0, "-o", "/dev/stdout").stdout


def test_a_model_with_wrong_values_is_emitted_only_by_force():
    run = mlirinspect.check(CASES / "mismatch_tosa_tiny_log1p.py", diagnose=False)
    with pytest.raises(mlirinspect.InputError, match="gives wrong values"):
        mlirinspect.emit(run, "tosa", output="wrong.mlir")
    assert not Path("wrong.mlir").exists()
    done = cli("emit", run.path, "tosa", "-o", "wrong.mlir", "--force")
    assert (done.returncode, "gives wrong values" in done.stderr) == (0, True)
