"""A pipeline for a target without 64 bits returns narrower outputs, and takes narrower inputs."""

import pytest
import torch

from mlirinspect import InputError, check
from tests.diagnose.numerics.support import Function, verdicts


def test_narrowed_outputs_are_compared_by_value():
    model = Function(lambda x, ids: (x.argmax(-1), ids + 1))
    run = check(model, (torch.eye(3), torch.tensor([-7, 2**30])), pipeline="tosa-profile")
    assert verdicts(run) == {"output[0]": True, "output[1]": True}
    assert "narrows output[0] to int32 and output[1] to int32" in run.check.notes[0]


def test_an_output_that_overflows_the_narrower_type_is_wrong():
    model, ids = Function(lambda ids: ids + ids), torch.tensor([2**30 + 1])
    assert verdicts(check(model, ids, pipeline="tosa-profile", diagnose=False)) == {"output": False}


def test_an_input_that_does_not_fit_is_refused_only_where_it_is_narrowed():
    model, ids = Function(lambda ids: ids + ids), torch.tensor([1, 2**40])
    with pytest.raises(InputError, match="'x' holds 1099511627776, which does not fit the int32"):
        check(model, ids, pipeline="tosa-profile")
    assert verdicts(check(model, ids, pipeline="linalg")) == {"output": True}
