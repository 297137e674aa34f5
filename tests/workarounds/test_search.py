import pytest
import torch
from torch import nn
from torch.nn import functional

from mlirinspect.process import Limits
from mlirinspect.workarounds.rewrites import registry
from mlirinspect.workarounds.script.rehearsal import Rehearsal
from tests.workarounds.support import Calling, script_of

torch.manual_seed(0)
X = torch.randn(3, 4).tanh()
DYNAMIC = {"args": ({0: torch.export.Dim.DYNAMIC},)}


@torch.library.custom_op("test_search::swish", mutates_args=())
def swish(x: torch.Tensor) -> torch.Tensor:
    return x * torch.sigmoid(x)


swish.register_fake(torch.empty_like)


def branching(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def written_to(cache, index):
    return cache.index_add_(0, index, torch.ones(3, 4)) * 2


def masked_rows_set(x, index):
    return x.index_put((x[:, 0] > 0, index), torch.tensor(1.5))


def grouped_gradients(grad, x, weight):
    geometry = [2], [1], [1], False, [0], 2
    return list(torch.ops.aten.convolution_backward(grad, x, weight, [4], *geometry, [True] * 3))


FAMILIES = {
    "convolution_backward_by_parts": (
        Calling(grouped_gradients),
        *(torch.randn(shape) for shape in ((2, 4, 3), (2, 4, 6), (4, 2, 3))),
    ),
    "resample_backward_by_taps": (
        Calling(lambda x: torch.ops.aten.upsample_linear1d_backward(x, [4], [1, 3, 3], False)),
        X[None],
    ),
    "avg_pool_by_windows": (nn.AvgPool2d(2, 1, 1), (X[None] * 50).long()),
    "adaptive_avg_pool_by_windows": (nn.AdaptiveAvgPool3d(2), torch.randn(1, 3, 3, 5)),
    "masks_as_positions": (Calling(masked_rows_set), X, torch.tensor([-1])),
    "without_empty_operands": (Calling(lambda x: x.addmm(x[:, :0], x[:0])[None] + x), X),
    "convolution_by_group": (nn.Conv3d(4, 4, 2, groups=2), torch.randn(1, 4, 3, 3, 3)),
    "unsigned_in_int32": (Calling(torch.Tensor.float), torch.tensor([3, 200], dtype=torch.uint8)),
    "roll_by_slices": (Calling(lambda x: x.roll(-1, 1)), X),
    "index_put_by_comparison": (Calling(written_to), X, torch.tensor([1, 1, 2])),
    "custom_op_inlined": (Calling(swish), X),
    "both_branches": (Calling(branching), X),
    "complex_as_pairs": (
        Calling(lambda x: (torch.complex(x, x * x) * torch.complex(x, -x)).imag),
        X,
    ),
    "scalars_as_tensors": (Calling(lambda x, n: x * n.item()), X, torch.tensor(2.5)),
    "without_frozen_arguments": (Calling(lambda x, flag: x + flag), X, True),
}


@pytest.mark.parametrize("function", FAMILIES)
def test_a_family_gets_through_and_its_script_gives_the_same_values(search, function):
    model, *args = FAMILIES[function]
    fixed = search(model, *args)
    assert [each.functions[0] for each in fixed.fix.workarounds] == [function]
    assert "the example" in fixed.fix.checked_on
    script = script_of(fixed)
    ours, theirs = ([x.clone() if torch.is_tensor(x) else x for x in args] for _ in range(2))
    program = script["apply"](torch.export.export(model, tuple(args)))
    torch.testing.assert_close(program.module()(*ours), model(*theirs))


def test_a_fourier_transform_of_a_vector_gets_through_if_its_assumption_is_allowed(search):
    found = search(Calling(lambda x: torch.fft.rfft(x).real), X[0], allow=("assumptions",)).fix
    [pairs] = found.workarounds
    assert found.checked_on and "finite" in pairs.assumptions[0]


def test_an_option_comes_before_any_rewrite(search):
    model = Calling(lambda x: functional.interpolate(x, size=(2, 2)))
    fixed = search(model, torch.randn(1, 1, 16, 16))
    assert [each.kind for each in fixed.fix.workarounds] == ["option"]
    assert fixed.legal_ops == ["aten.upsample_nearest2d.vec"]


def test_a_rewrite_that_is_right_only_on_the_example_is_refused(search, monkeypatch):
    def acos_of_positive(x):
        """A formula that forgets negative numbers."""
        return torch.atan((1 - x * x).sqrt() / x)

    proposal = registry.DeclaredRewrite(
        registry.Rule(acos_of_positive), ("acos",), registry.Rank.FOR_THE_OP
    )
    monkeypatch.setattr(registry, "ALL_REWRITES", [proposal])
    found = search(Calling(torch.acos), torch.tensor([0.25, 0.5])).fix
    [[attempt]] = [each.tried for each in found.unfixed]
    assert (found.workarounds, found.checked_on) == ((), ())
    assert attempt.outcome.startswith("on random values")


def test_only_the_calls_that_fail_are_rewritten(search):
    fixed = search(Calling(lambda x, n: (-x, -n)), X, torch.tensor([4, -7]))
    [negation] = fixed.fix.workarounds
    assert negation.count == 1
    assert "large integers" in negation.extremes and not negation.assumptions
    assert [str(each.target) for each in fixed.program.graph.nodes].count("aten.neg.default") == 1


def test_a_dynamic_model_is_proved_at_another_size_too(search):
    assert "other sizes" in search(Calling(torch.acos), X, dynamic_shapes=DYNAMIC).fix.checked_on


def test_sizes_become_static_only_if_that_is_allowed(search, tmp_path):
    model, args = Calling(lambda x, y: torch.cumprod(x + y, 0)), (X, X * 2)
    shapes = {"args": ({0: torch.export.Dim("rows")},) * 2}
    refused = search(model, *args, dynamic_shapes=shapes).fix
    assert not refused.checked_on
    assert "--allow static" in refused.notes[-1]
    allowed = search(model, *args, dynamic_shapes=shapes, allow=("static",))
    assert allowed.fix.workarounds[0].kind == "interface"
    # A program that was saved and loaded has guards that cannot be run.
    assert Rehearsal(allowed, tmp_path).run(Limits(seconds=300)) == ""


def test_a_model_that_is_not_run_says_what_was_checked(search):
    found = search(Calling(torch.acos), X, run_model=False).fix
    assert found.workarounds[0].checked_on and not found.checked_on
    assert "All that was checked is each changed op" in found.notes[0]


def test_a_search_that_runs_out_of_time_says_so(search):
    found = search(Calling(torch.acos), X, budget=1e-9).fix
    assert not (found.workarounds or found.checked_on)
    assert "--budget" in found.notes[-1]
