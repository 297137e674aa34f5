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


@pytest.mark.parametrize("option", [{"timeout": "5"}, {"timeout": float("inf")}, {"jobs": 1.5}])
def test_a_number_of_the_wrong_kind_is_bad_input(option):
    with pytest.raises(mlirinspect.InputError, match="number above 0"):
        mlirinspect.lower("model.mlir", **option)
