import re

import torch

import mlirinspect


class Lookup(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.rows, self.norm = torch.nn.Embedding(8, 4), torch.nn.LayerNorm(4)

    def forward(self, ids):
        return self.norm(self.rows(ids))


class Tanh(torch.nn.Module):
    def forward(self, x):
        return torch.tanh(x)


def test_no_tensor_of_64_bits_is_left():
    run = mlirinspect.lower(Lookup(), torch.tensor([[1, 7]]), to="tosa-profile")
    wide = re.compile(r"tensor<\S*[if]64>")
    assert run.status == "lowered"
    assert wide.search(run.step("tosa").ir)
    assert not wide.search(run.step("tosa-profile").ir)


def test_a_violation_is_a_blocker_with_its_line_until_the_target_has_the_extension():
    model, x = Tanh(), torch.ones(3, dtype=torch.bfloat16)
    [blocker] = mlirinspect.pin(model, x, pipeline="tosa-profile").blockers
    assert (blocker.pass_name, blocker.confirmed) == ("tosa-validate", True)
    assert blocker.origins[0].source == "return torch.tanh(x)"
    extended = "tosa-attach-target.extensions=bf16"
    assert mlirinspect.lower(model, x, to="tosa-profile", set=extended).status == "lowered"
