import re
from pathlib import Path

import pytest
import torch

import mlirinspect
from tests.support import EXAMPLES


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


class Holding(torch.nn.Module):
    """Applies a function to its input and to a buffer."""

    def __init__(self, function, buffer=None):
        super().__init__()
        self.function = function
        self.register_buffer("buffer", buffer)

    def forward(self, x):
        return self.function(x, self.buffer)


BIG = 2654435761
IDS, DOUBLES = torch.tensor([1, 2, 3]), torch.tensor([0.25, 0.5, 2], dtype=torch.float64)
WIDE_IDS, TINY = torch.tensor([1, 2**40, 3]), torch.tensor([1, 1e-60, 3], dtype=torch.float64)
TOO_WIDE = {
    "factor": (lambda x, _: x * BIG, IDS, None),
    "lost-on-the-way-to-tosa": (lambda x, _: BIG - x, IDS, None),
    "compared": (lambda x, _: x < -BIG, IDS, None),
    "lower-bound": (lambda x, _: x.clamp(min=BIG), IDS, None),
    "returned": (lambda x, _: torch.full_like(x, BIG), IDS, None),
    "buffer": (lambda x, buffer: x * buffer, IDS, WIDE_IDS),
    "buffer-as-floats": (lambda x, buffer: x * buffer.float(), IDS.float(), WIDE_IDS),
    "large-buffer": (lambda x, buffer: x * buffer, IDS, WIDE_IDS.repeat(3000, 1)),
    "overflow": (lambda x, _: x * 1e300, DOUBLES, None),
    "underflow": (lambda x, _: x.clamp(min=1e-60), DOUBLES, None),
    "float-buffer": (lambda x, buffer: x / buffer, DOUBLES, TINY),
}
NARROW_ENOUGH = {
    "ends-of-the-range": (lambda x, _: torch.where(x > 1, 2**31 - 1, -(2**31)), IDS, None),
    "open-bound": (lambda x, _: x.clamp(min=2), IDS, None),
    "open-float-bound": (lambda x, _: x.relu(), DOUBLES, None),
    "open-slice": (lambda x, _: x[1:], IDS, None),
    "rounded": (lambda x, _: x.masked_fill(x > 1, -torch.inf) * 0.1, DOUBLES, None),
    "cast-anyway": (lambda x, buffer: x * buffer.float(), IDS.float(), TINY),
    "constant-result": (lambda x, buffer: (x + 1, torch.zeros(2), buffer.t()), IDS, IDS[None] * 2),
    "two-shapes": (lambda x, buffer: (x + buffer, x + buffer.reshape(3, 1)), IDS, IDS * 911),
    "two-float-shapes": (lambda x, buffer: (x * buffer, x * buffer[:, None]), DOUBLES, DOUBLES * 3),
}


@pytest.mark.parametrize("name", TOO_WIDE)
def test_a_constant_that_does_not_fit_is_a_blocker_with_its_line(name):
    function, x, buffer = TOO_WIDE[name]
    [blocker] = mlirinspect.pin(Holding(function, buffer), x, pipeline="tosa-profile").blockers
    assert re.search(r"constant that does not fit [if]32", blocker.failure.message)
    assert blocker.origins[0].line == function.__code__.co_firstlineno


@pytest.mark.parametrize("name", NARROW_ENOUGH)
def test_constants_that_fit_give_the_right_values(name):
    function, x, buffer = NARROW_ENOUGH[name]
    run = mlirinspect.check(Holding(function, buffer), x, pipeline="tosa-profile", diagnose=False)
    assert run.failure is None
    assert run.check.outputs


def test_a_constant_that_does_not_fit_is_not_reported_as_a_bug_of_the_compiler():
    function, x, _ = TOO_WIDE["factor"]
    [blocker] = mlirinspect.lower(Holding(function), x, pipeline="tosa-profile").blockers
    assert blocker.confirmed
    assert {"issue", "lit"}.isdisjoint(file.role for file in blocker.files)


def test_integer_weights_may_be_missing():
    Path("m.mlir").write_text("""
        func.func @main(%x: tensor<8xi64>) -> tensor<8xi64> {
          %0 = "tosa.const"() <{values = dense_resource<ids> : tensor<8xi64>}> : () -> tensor<8xi64>
          %1 = tosa.add %x, %0 : (tensor<8xi64>, tensor<8xi64>) -> tensor<8xi64>
          return %1 : tensor<8xi64>
        }""")
    run = mlirinspect.lower("m.mlir", pipeline="tosa-profile")
    assert run.status == "lowered"
    assert "i64" not in run.step("tosa-profile").ir


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("profiles=pro-int", "pro_int, pro_fp"),
        ("profiles=", "needs a profile"),
        ("extensions=bf17", "bf16"),
        ("extensions=int64", "1.1.draft"),
        ("level=4k", "4k"),
    ],
)
def test_a_target_that_does_not_exist_is_bad_input(setting, words):
    source, setting = EXAMPLES / "view_inferred.mlir", f"tosa-attach-target.{setting}"
    with pytest.raises(mlirinspect.InputError, match=words):
        mlirinspect.lower(source, pipeline="tosa-profile", set=setting, output="run")
    assert not Path("run").exists()


def test_the_repro_of_a_violation_needs_only_upstream_passes():
    run = mlirinspect.lower(Tanh(), torch.ones(3, dtype=torch.bfloat16), pipeline="tosa-profile")
    for file in run.blockers[0].files:
        assert "mlirinspect-" not in (run.path / file.path).read_text()
    assert "lit" in {file.role for file in run.blockers[0].files}
