"""What a run holds, however the lowering ends."""

import json
import resource
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import mlirinspect
from mlirinspect.api.lowering import make_run
from mlirinspect.api.planning.plan import Plan
from mlirinspect.toolchain.base import MAX_DIAGNOSTICS
from tests.programs import saved
from tests.support import CASES, EXAMPLES, MLIRINSPECT, cli

VIEW = EXAMPLES / "view_inferred.mlir"
HANG = CASES / "hang_linalg_boolean_mask.mlir"


def lower(source, **options):
    return mlirinspect.lower(source, diagnose=False, **options)


def test_a_verifier_failure_keeps_the_ir_on_both_sides():
    run = lower(CASES / "linalg_avgpool_unbatched.mlir", pipeline="linalg")
    *_, before, failing = run.steps
    assert (run.failure.kind, failing.failed, before.failed) == ("verify", True, False)
    assert "torch.aten.avg_pool2d" in before.op_counts
    assert "linalg.pooling_nchw_sum" in failing.op_counts
    assert failing.diagnostics[0].message == run.failure.message


@pytest.mark.parametrize("no_fork", ["", "1"])
def test_a_crash_is_a_failure_of_its_pass(no_fork, monkeypatch):
    monkeypatch.setenv("MLIRINSPECT_NO_FORK", no_fork)
    run = mlirinspect.lower(CASES / "crash_var_of_scalar.mlir", to="torch-backend")
    assert (run.failure.kind, run.failure.signal) == ("crash", "SIGSEGV")
    assert run.steps[-1].pass_name == run.failure.pass_name == "torch-decompose-complex-ops"
    assert run.steps[-1].ir == run.steps[-2].ir
    assert run.blockers[0].confirmed


@pytest.mark.parametrize(
    ("limit", "kind"), [({"timeout": 2}, "timeout"), ({"memory_limit": "200M"}, "memory")]
)
def test_a_runaway_pass_is_stopped(limit, kind):
    run = lower(HANG, pipeline="linalg", **limit)
    assert (run.failure.kind, run.failure.pass_name) == (kind, "convert-torch-to-linalg")
    assert all(step.ir for step in run.steps)


def test_remarks_are_kept_up_to_a_cap():
    remarks = 'transform.debug.emit_remark_at %root, "hello" : !transform.any_op\n' * 250
    file = saved(
        "module attributes {transform.with_named_sequence} {\n"
        "transform.named_sequence @__transform_main"
        "(%root: !transform.any_op {transform.readonly}) {\n"
        f"{remarks}transform.yield\n}}\n}}"
    )
    step = lower(file, pass_pipeline="transform-interpreter").steps[1]
    assert {(each.severity, each.message) for each in step.diagnostics} == {("remark", "hello")}
    assert (len(step.diagnostics), step.diagnostics_dropped) == (MAX_DIAGNOSTICS, 50)


def test_equal_snapshots_and_weights_are_stored_once(mlp_run):
    stored = list((mlp_run.path / "snapshots").iterdir())
    assert len(stored) == len({step.ir for step in mlp_run.steps}) < len(mlp_run.steps)
    assert not any('"0x' in step.ir for step in mlp_run.steps)
    assert mlp_run.manifest.command.startswith("mlirinspect lower ")
    assert {"torch", "torch-mlir", "llvm", "mlirinspect"} <= mlp_run.manifest.versions.keys()


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_killed_lowering_opens_and_leaves_no_process(sent, status):
    command = [*MLIRINSPECT, "lower", HANG, "--pipeline", "linalg", "-o", "run"]
    steps = Path("run/steps.jsonl")
    with psutil.Popen(command) as process:
        while not (steps.exists() and steps.read_bytes().count(b"\n") == 12):
            assert process.poll() is None
            time.sleep(0.02)
        family = process.children(recursive=True)
        process.send_signal(sent)
        assert process.wait() == status
    _, alive = psutil.wait_procs(family, timeout=20)
    assert family and [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
    run = mlirinspect.Run("run")
    assert (run.status, len(run.steps)) == ("incomplete", 12)
    assert "incomplete" in cli("show", "run").stdout


@pytest.mark.parametrize("most_bytes", [100, 6_000, 20_000])
def test_running_out_of_space_is_a_plain_error(mlp_run, most_bytes):
    done = subprocess.run(
        [*MLIRINSPECT, "lower", mlp_run.source_file, "-o", "run"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3
    assert "cannot write the run" in done.stderr
    assert not Path("run").exists() or all(step.ir for step in mlirinspect.Run("run").steps)


def test_a_step_that_was_cut_off_is_left_out():
    run = lower(VIEW, to="tosa")
    steps = run.path / "steps.jsonl"
    steps.write_bytes(steps.read_bytes()[:-20])
    assert mlirinspect.Run(run.path).steps == run.steps[:-1]


def test_default_names_never_overwrite():
    assert [lower(VIEW, to="torch").path.name for _ in range(2)] == [
        "view_inferred",
        "view_inferred-2",
    ]


def test_force_replaces_a_run_and_only_once_the_source_is_good():
    lower(VIEW, to="torch", output="run")
    with pytest.raises(mlirinspect.InputError, match="--force"):
        lower(VIEW, output="run")
    with pytest.raises(mlirinspect.InputError):
        lower(saved("not ir"), output="run", force=True)
    assert len(mlirinspect.Run("run").steps) == 1
    assert lower("run", to="tosa", output="run", force=True).steps[-1].stage == "tosa"
    assert sorted(path.name for path in Path().iterdir()) == ["program.mlir", "run"]


def test_force_spares_a_folder_that_is_not_a_run():
    Path("mine").mkdir()
    Path("mine/run.json").write_text('{"epochs": 3}')
    with pytest.raises(mlirinspect.InputError, match="is not a run"):
        lower(VIEW, output="mine", force=True)
    assert Path("mine/run.json").read_text() == '{"epochs": 3}'


def test_a_newer_or_damaged_run_is_named_as_such():
    run = lower(VIEW, to="torch")
    next((run.path / "snapshots").iterdir()).write_bytes(b"junk")
    assert "is damaged" in cli("show", run.path, 0).stderr
    manifest = run.path / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    assert "Upgrade mlirinspect" in cli("show", run.path).stderr


def test_a_failed_lowering_leaves_its_worker_warm_for_the_diagnosis(toolchain):
    options, source = {"to": "tosa"}, CASES / "tosa_roll.mlir"
    with make_run("lower", Plan.of(source, None, options), toolchain) as store:
        assert store.run.failure
    assert toolchain.worker._child
