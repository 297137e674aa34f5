import pytest

import mlirinspect


def test_a_run_has_a_step_for_the_source_and_for_each_pass(mlp_run):
    assert mlp_run.status == "lowered"
    assert [step.pass_name for step in mlp_run.steps] == [
        None,
        *(each.name for each in mlp_run.manifest.plan.passes),
    ]
    assert "tosa.tanh" in mlp_run.step("tosa").ir
    assert {op.partition(".")[0] for op in mlp_run.steps[-1].op_counts} == {"builtin", "llvm"}


def test_a_misspelt_option_is_named():
    with pytest.raises(mlirinspect.InputError, match="Did you mean 'pipeline'"):
        mlirinspect.lower("model.mlir", pipline="linalg")
