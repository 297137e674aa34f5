import json
import shlex

import pytest

import mlirinspect
from tests.programs import F32, fmod, function, saved, unary
from tests.support import CASES, EXAMPLES, cli


@pytest.fixture(scope="module")
def roll(tmp_path_factory):
    return mlirinspect.bisect(EXAMPLES / "two_blockers.py", output=tmp_path_factory.mktemp("roll"))


def test_the_passes_that_a_failure_needs_can_be_pasted(roll):
    assert (
        roll.pipeline
        == "builtin.module(func.func(torch-decompose-complex-ops,convert-torch-to-tosa))"
    )
    printed = next(
        line for line in cli("bisect", roll.run.path).stdout.splitlines() if "--pass-" in line
    )
    again = json.loads(
        cli("lower", roll.run.path, *shlex.split(printed), "--no-diagnose", "--json").stdout
    )
    assert "failed to legalize operation 'torch.aten.slice.Tensor'" in again["failure"]["message"]


def test_the_step_that_made_the_culprit_is_named(roll):
    assert roll.step.pass_name == "torch-decompose-complex-ops"


def test_the_longest_prefix_ends_before_the_breaking_op(roll):
    assert (roll.prefix.breaking.op, roll.prefix.breaking.module) == ("torch.aten.roll", "shift")
    assert 0 < roll.prefix.lowers < roll.prefix.ops


def test_a_pass_is_not_dropped_if_healthy_ops_would_then_fail_alike():
    file = saved(function([unary("a", "tanh", "x"), fmod("b", "a")], {"b": F32}))
    found = mlirinspect.bisect(file, pipeline="linalg", to="linalg")
    assert found.step.index == 0
    assert found.helpful_skips == ()
    healthy = saved(function([unary("a", "tanh", "x")], {"a": F32}), "healthy.mlir")
    failure = mlirinspect.lower(healthy, pass_pipeline=found.pipeline, diagnose=False).failure
    assert not failure or failure.signature != found.run.failure.signature


def test_a_skip_that_helps_is_named_and_does_help():
    pipeline = "func.func(canonicalize,torch-decompose-complex-ops,cse)"
    found = mlirinspect.bisect(CASES / "crash_var_of_scalar.mlir", pass_pipeline=pipeline)
    assert found.helpful_skips == ("torch-decompose-complex-ops",)
    assert mlirinspect.lower(found.run, skip=found.helpful_skips).status == "lowered"


@pytest.mark.parametrize(
    ("condition", "pass_name"),
    [
        ({"op": "tosa.tanh"}, "convert-torch-to-tosa"),
        ({"op": "aten.tanh"}, None),
        ({"grep": r"math\.tanh %"}, "tosa-to-linalg"),
        ({"command": "! grep -q llvm.func {}"}, "finalize-memref-to-llvm"),
    ],
)
def test_the_first_step_at_which_a_condition_holds(mlp_run, condition, pass_name):
    run = mlirinspect.lower(mlp_run)
    assert mlirinspect.bisect(run, **condition).step.pass_name == pass_name


def test_skipped_steps_are_reported_as_candidates(mlp_run):
    run = mlirinspect.lower(mlp_run, to="linalg")
    command = (
        "grep -q linalg.generic {} && exit 1; grep -q linalg.batch_matmul {} && exit 125; exit 0"
    )
    found = mlirinspect.bisect(run, command=command)
    assert found.step.pass_name == "tosa-to-linalg"
    assert [step.pass_name for step in found.skipped] == ["tosa-to-linalg-named"]


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--op", "no.such"], 1, "none of the"),
        (["--op", "tosa.reshape"], 0, "first holds at step"),
        (["--grep", "("], 2, "cannot read the pattern"),
        (["--run", "no-such-program {}"], 2, "could not judge"),
        (["--op", "a", "--grep", "b"], 2, "exclude each other"),
        ([], 0, "no failure to bisect"),
    ],
)
def test_exit_statuses(flags, status, words):
    done = cli("bisect", EXAMPLES / "view_inferred.mlir", "--to", "tosa", *flags)
    assert done.returncode == status
    assert words in done.stdout + done.stderr
