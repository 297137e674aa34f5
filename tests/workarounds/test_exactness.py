"""What `fix` accepts is right as compiled, on operands and shapes that it was never shown."""

import math
import re
import runpy
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional

import mlirinspect
from mlirinspect.views.workarounds import fix_notes
from tests.workarounds.support import Calling, script_of

torch.manual_seed(0)
X, BYTES = torch.randn(3, 4).tanh(), torch.tensor([[7, 130, 255]], dtype=torch.uint8)


def with_element(x, value):
    return x.flatten().index_fill(0, torch.tensor(0), value).view(x.shape)


def guarded_division(total, count):
    return torch.cond((count > 0).all(), torch.floor_divide, lambda t, _: t * 0, (total, count))


def guarded_lookup(table, index):
    return torch.cond(index.max() > 2, lambda t, _: t[:2] * 2, lambda t, i: t[i], (table, index))


def cholesky_or_identity(a):
    factor, info = torch.linalg.cholesky_ex(a)
    return torch.where(info == 0, factor, torch.eye(2))


def resized(x):
    return functional.interpolate(x, size=(4, 4), mode="bilinear", antialias=True)


def scattered_maximum(x, index):
    return torch.full((3,), -math.inf).scatter_reduce(0, index, x, "amax")


def tensors(*values):
    return tuple(map(torch.tensor, values))


# Each has a function, an example, and later inputs.
LATER = {
    "another batch": (
        lambda image, mask: image.float() * mask.float(),
        (BYTES, torch.ones(1, 1, dtype=torch.uint8)),
        (BYTES.repeat(2, 1), BYTES.T[1:].clone()),
    ),
    "one NaN": (resized, (X.view(1, 1, 3, 4),), (with_element(torch.rand(1, 1, 9, 16), math.nan),)),
    "only -inf": (
        scattered_maximum,
        tensors([1.0, 2.0], [0, 2]),
        tensors([-math.inf, 2.0, math.nan, 1.0], [0, 1, 1, 1]),
    ),
    "untaken division": (guarded_division, tensors([9, 8], [2, 3]), tensors([9, 8], [2, 0])),
    "untaken lookup": (guarded_lookup, (X, *tensors([0, 2])), (X, *tensors([0, 10**9]))),
    "error code": (cholesky_or_identity, (torch.eye(2),), tensors([[1.0, 2.0], [2.0, 1.0]])),
    "masked mean": (
        lambda x, y: x[y > 0].mean(),
        (X, X + 0.1),
        (with_element(X[1:], math.nan), X[1:] - X[1, 0]),
    ),
    "subnormal": (torch.hypot, tensors([1.0], [2.0]), tensors([1e-40, 0], [0, 3e-41])),
    "wide integers": (torch.neg, tensors([4, -7]), tensors([2**62 + 1, -(2**40), 0])),
    "large remainder": (lambda x: x.fmod(3600.0), tensors([1e9, 3e30]), tensors([1.7e9, -5, 1e38])),
}


@pytest.mark.parametrize("name", LATER)
def test_the_script_is_right_on_later_inputs(search, compiled, name):
    function, example, later = LATER[name]
    fixed = search(model := Calling(function), *example)
    assert fixed.fix.checked_on and not any(each.assumptions for each in fixed.fix.workarounds)
    program = script_of(fixed)["apply"](torch.export.export(model, later))
    torch.testing.assert_close(*compiled(program, later), function(*later), equal_nan=True)


def test_an_inexact_rewrite_is_only_offered(search):
    model = Calling(lambda x: torch.linalg.det(x[:2, :2]))
    refused = search(model, X).fix
    offers = [each for each in fix_notes(refused) if each.startswith("--allow assumptions")]
    assert not (refused.checked_on or refused.workarounds)
    assert ["finite" in each for each in offers] == [True]
    allowed = search(model, X, allow=("assumptions",)).fix
    assert allowed.checked_on and all(each.assumptions for each in allowed.workarounds)


def test_a_dropped_check_is_named(search):
    def scaled(x, count):
        torch._check((n := count.item()) > 1)
        return x * n

    checks = [
        check
        for each in search(Calling(scaled), X, torch.tensor(3)).fix.workarounds
        for check in each.dropped_checks
    ]
    assert checks and all("torch._check(" in each for each in checks)


def test_a_call_that_the_script_cannot_vouch_for_is_an_error(search):
    model, rows = Calling(lambda x: torch.acos(x).roll(-1, 1)), torch.export.Dim.DYNAMIC
    apply = script_of(search(model, X))["apply"]
    with pytest.raises(RuntimeError, match=r"acos.*float16.*Run `mlirinspect fix` again"):
        apply(torch.export.export(model, (X.half(),)))
    with pytest.raises(RuntimeError, match=r"roll.*static sizes.*Run `mlirinspect fix` again"):
        apply(torch.export.export(model, (X,), dynamic_shapes={"args": ({1: rows},)}))
    program = apply(torch.export.export(model, (X,), dynamic_shapes={"args": ({0: rows},)}))
    torch.testing.assert_close(program.module()(X[:2]), model(X[:2]))


def test_calls_that_needed_nothing_stay_as_they_are_at_another_size(search):
    model = nn.Sequential(nn.Conv3d(4, 4, 2, groups=2), nn.Conv3d(4, 2, 1))
    apply = script_of(search(model, torch.randn(1, 4, 3, 3, 3)))["apply"]
    program = apply(torch.export.export(model, (torch.randn(2, 4, 3, 4, 3),)))
    assert sum("conv" in str(each.target) for each in program.graph.nodes) == 3


def test_for_tosa_profile_the_script_gives_what_emit_gives():
    model, ids = Calling(lambda ids: ids.cummax(0).values), torch.tensor([4, -7, 9])
    run = mlirinspect.fix(model, ids, pipeline="tosa-profile", output="r")
    assert run.status == "lowered" and not run.fix.workarounds[0].assumptions
    mlirinspect.emit("r", "tosa-profile", output="emitted.mlir")
    script = runpy.run_path(str(run.path / run.fix.script))
    own = str(script["export_and_import"](model, ids, output_type="tosa"))
    ops = [re.findall(r"tosa\.\w+", each) for each in (own, Path("emitted.mlir").read_text())]
    assert ops[0] == ops[1] and not re.search(r"tensor<\S*i64>", own)


def test_a_large_sort_is_given_up_before_anything_is_compiled_for_it(search):
    [left] = search(Calling(lambda x: x.sort().values), torch.randn(50_000)).fix.unfixed
    assert ["at most" in each.outcome for each in left.tried[:2]] == [True, True]
