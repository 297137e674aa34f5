"""Python's branches on a tensor's values are exported along each path."""

import contextlib

import pytest
import torch
from torch import nn

import mlirinspect
from mlirinspect.pytorch.model import Model
from mlirinspect.records.workaround import NoGraph
from mlirinspect.views.workarounds import can_be_fixed, script_usage
from mlirinspect.workarounds.branches import export_each_path
from tests.workarounds.support import Calling, script_of

X = torch.tensor([[0.5, -1.0, 2.0], [1.0, 0.25, -0.75]])


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.positive, self.negative = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        if x.sum() > 0:
            return self.positive(x)
        return self.negative(x).tanh() if x.amax().item() > 0 else -x


class OptionalMask(nn.Module):
    def forward(self, x):
        return x < -1.5 if (x < -1.5).any() else None


class Masking(nn.Module):
    def __init__(self):
        super().__init__()
        self.mask = OptionalMask()

    def forward(self, x):
        mask = self.mask(x)
        return {"y": x if mask is None else x.masked_fill(mask, 0) * 2}


class Doubling(nn.Module):
    def forward(self, x):
        x *= 2
        return x + 1 if x.sum() > 0 else x - 1


class WritingToItsArgument(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Doubling()

    def forward(self, x):
        y = x + 0.5
        return self.inner(y) + y


def mean_of_positives(x):
    count = (x > 0).int().sum()
    return (x * 4).int().sum() // count if count > 0 else count


def guarded_selections(x):
    y, [rows] = x.clone(), torch.where(x[:, 0] > 0)
    if rows.numel() > 0:
        y[rows] = x[rows] / x[x[:, 0] > 0].max()
    return y


def checking(x):
    if x.isnan().any():
        raise ValueError("x has a NaN")
    return x + 1


def untraceable_if(condition, x):
    if condition:
        return x * float(x.numpy().sum())
    return x + 1


def through_the_script(fixed, model, compiled, x):
    script = script_of(fixed)
    return compiled(script["apply"](script["export_each_path"](model, (X,))), [x])[0]


@pytest.mark.parametrize(
    ("model", "layers"),
    [
        (nn.Sequential(*(Gate() for _ in range(3))), "Gate"),
        (Masking(), "Masking"),
        (WritingToItsArgument(), "WritingToItsArgument"),
        (Calling(mean_of_positives), "Calling"),
        (Calling(guarded_selections), "Calling"),
    ],
    ids=["each layer", "None or a tensor", "a changed argument", "a division", "a selection"],
)
def test_every_path_is_right(model, layers, search, compiled):
    fixed = search(model, X)
    found = fixed.fix.workarounds[0]
    assert fixed.fix.checked_on and not found.assumptions
    assert found.notes == (f"Every path through {layers} is computed.",)
    for x in (X, -X, -X.abs() - 1):
        wanted = model(x)
        got = through_the_script(fixed, model, compiled, x)
        torch.testing.assert_close(got, wanted["y"] if layers == "Masking" else wanted)
    assert "forward" not in vars(model) and bool(torch.ones(1))


def test_a_branch_that_raises_is_a_check(search):
    fix = search(Calling(checking), X).fix
    assert fix.checked_on and not any(each.assumptions for each in fix.workarounds)
    [check] = (each for found in fix.workarounds for each in found.dropped_checks)
    assert check == "`if x.isnan().any():` in checking, where the model may raise an error"


def raising_only_after_another_branch(x):
    is_strict = bool(x[0, 0] > 1e25)
    if x.amax() > 1e20:
        if is_strict:
            raise ValueError
        return -x
    return x


def with_a_line_twice(x):
    if x.amax() > 1e20:
        raise ValueError
    x = x * 1e10
    if x.amax() > 1e20:
        return -x
    return x


@pytest.mark.parametrize("function", [raising_only_after_another_branch, with_a_line_twice])
def test_a_branch_that_raises_only_at_times_is_no_check(function):
    found = export_each_path(Model(Calling(function), (X,)), {}).workaround
    assert found.assumptions and not found.dropped_checks


def test_a_check_of_two_conditions_holds_back_no_input():
    def both(x):
        assert x.isfinite().all()
        if (x > 0).any() and (x > 9).any():
            raise ValueError
        return x + 1

    branches = export_each_path(Model(Calling(both), (X,)), {})
    assert len(branches.workaround.dropped_checks) == 2 and not branches.workaround.assumptions
    torch.testing.assert_close(branches.program.module()(X), X + 1)


def test_a_model_that_catches_the_error_of_a_path_is_refused():
    class Forgiving(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = Gate()
            self.inner.forward = checking

        def forward(self, x):
            with contextlib.suppress(ValueError):
                return self.inner(x)
            return x

    with pytest.raises(NotImplementedError, match="catches no error"):
        export_each_path(Model(Forgiving(), (X,)), {})


def test_a_path_that_no_input_takes_need_not_be_traced(search):
    fix = search(Calling(lambda x: untraceable_if(torch.ones(9).sum() < 0, x)), X).fix
    assert fix.checked_on
    assert not any(each.assumptions or each.dropped_checks for each in fix.workarounds)


def test_a_path_that_cannot_be_traced_is_an_assumption(search):
    model = Calling(lambda x: untraceable_if(x.amax() > 1e20, x))
    with pytest.raises(NoGraph) as refusal:
        search(model, X)
    [offer] = refusal.value.fix.unfixed[0].tried
    [assumed] = offer.assumptions
    assert assumed == "The value that `if condition:` in untraceable_if tests is false."
    fix = search(model, X, allow=("assumptions",)).fix
    assert fix.checked_on and fix.workarounds[0].assumptions == offer.assumptions


@pytest.mark.parametrize(
    ("condition", "high", "is_proved"),
    [
        (lambda m: ((1.0 - m[None]) * -1e9 > 0).any(), 1, True),
        (lambda m: ((1.0 - m[None]) * -1e9 > 0).any(), 2, False),
        (lambda m: (m * (1 - m) != 0).any(), 1, True),
        (lambda m: (m[:, :1] * (1 - m[:, 1:2]) != 0).any(), 1, False),
        (lambda m: (nn.functional.pad(m, (0, 1), value=5) > 1).any().item(), 1, False),
        (lambda m: m.sum() > 1, 1, False),
        (lambda m: (m.index_put([m == 2], torch.tensor(7)) > 2).any(), 1, True),
        (lambda m: (m.index_put([m == 1], torch.tensor(7)) > 2).any(), 1, False),
        (lambda m: (m.index_put([m == 1], torch.tensor(1), True) > 1).any(), 1, False),
        (lambda m: (torch.cat([m, torch.where(m > 0, 3, 0)]) > 2).any(), 1, False),
    ],
)
def test_the_range_of_an_input_can_rule_a_path_out(condition, high, is_proved):
    class Masked(nn.Module):
        def forward(self, x, mask):
            return untraceable_if(condition(mask), x)

    model = Model(Masked(), (X, torch.zeros(2, 3, dtype=torch.int64)))
    found = export_each_path(model, {"mask": (0, high)}).workaround
    assert bool(found.assumptions) != is_proved
    assert any("for any mask from 0 to 1." in each for each in found.notes) == is_proved


def test_an_assumption_that_generated_inputs_break_is_refuted(search):
    model = Calling(lambda x: untraceable_if(x.amax() > 3, x))
    assert not search(model, X, allow=("assumptions",)).fix.checked_on


def test_a_path_that_no_generated_input_takes_is_proved_too(search, compiled):
    def rare(pixels, x):
        return pixels.float() if x[0, 0] == 1234.5 else x

    pixels, x = torch.full((2, 3), 200, dtype=torch.uint8), torch.full((2, 3), 1234.5)
    fixed = search(Calling(rare), pixels, X)
    assert fixed.fix.checked_on and len(fixed.fix.workarounds) == 2
    torch.testing.assert_close(compiled(fixed.program, [pixels, x]), [pixels.float()])


def halving(x):
    while x.abs().amax() > 1:
        x = x / 2
    return x


@pytest.mark.parametrize(
    ("function", "words"),
    [(halving, "at most 4 branches"), (lambda x: x[0] if x.sum() > 0 else x, "equal shapes")],
)
def test_paths_that_cannot_be_merged_say_why(function, words, search):
    with pytest.raises(NoGraph, match=words):
        search(Calling(function), X)


def test_the_script_of_a_run_serves_check(tmp_path):
    model = Gate().eval()
    assert can_be_fixed(mlirinspect.lower(model, (X,), output=tmp_path / "lower"))
    run = mlirinspect.fix(model, (X,), output=tmp_path / "fix")
    assert run.status == "lowered" and "workarounds.export_each_path(" in script_usage(run)
    script = run.path / "workarounds.py"
    again = mlirinspect.check(model, (-X,), workarounds=script, output=tmp_path / "check")
    assert again.status == "lowered" and again.check.outputs
