"""Tensors whose sizes depend on values give way to masks over all their rows."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from mlirinspect.workarounds import excerpts, transforms
from mlirinspect.workarounds.transforms.rows import open_axes
from tests.workarounds.support import Calling, script_of

WEIGHT = torch.linspace(-1, 1, 16).reshape(4, 4)


def written_back(x, mask, _):
    y = x.clone()
    y[mask] = torch.nn.functional.layer_norm(x[mask], [4]) @ WEIGHT
    y[~mask] += x[~mask].softmax(-1)
    return y


def scattered(x, mask, _):
    same = x.masked_scatter(mask.unsqueeze(-1), x[mask].exp())
    return same, x.masked_scatter(mask.flip(1).unsqueeze(-1), x[mask].sin())


def moved(x, mask, _):
    y = x.clone()
    y[mask.flip(0)] = x[mask]
    return y


def experts_by_index(x, mask, numbers):
    rows, columns = torch.where(mask)
    gated = (x[rows, columns] @ WEIGHT) * numbers[rows, columns, None]
    written = numbers.index_put((rows - 2, columns), numbers[rows, columns] + 1)
    return torch.zeros(3, 4).index_add(0, columns, gated), written


def experts_by_split(x, mask, _):
    sizes = [mask.sum().item(), (~mask).sum().item()]
    first, second = x.flatten(0, 1).split(sizes)
    hidden = torch.cat([first @ WEIGHT, second.tanh()]).relu()
    gated = torch.cat([each.cumsum(1) for each in hidden.split(sizes)]) * x.flatten(0, 1)
    return torch.zeros(3, 4).index_add(0, torch.arange(6) % 3, gated)


def guarded(x, mask, numbers):
    divisors, ids = numbers[numbers != 0], numbers[(numbers >= 0) & (numbers < 4)]
    return (7 // divisors).sum(), WEIGHT[ids].sum(0), WEIGHT.index_select(1, ids).sum(1)


def reduced(x, mask, numbers):
    rows = x[mask]
    of_all = rows.sum(), rows.mean(), x.masked_select(x > 0).sum(), (numbers[mask] > 0).any()
    return *of_all, rows.mean(0, True), rows.T.sum(1), rows.view(-1, 2, 2).amax(2).sum(0)


def cut(x, mask, _):
    count, flat = mask.sum().item(), x.flatten(0, 1)
    return flat[:count].sum(0), flat[count:].sum(0), x[mask][1:].sum(0), x[mask][:-1].sum(0)


def one_row_for_all(x, mask, _):
    y, z, one = x.clone(), x[0].clone(), x[0][torch.arange(3) == mask.sum() % 3]
    y[mask], z[mask[0].nonzero()[:, 0]] = one, one
    return y, z, x[mask].sum() / (x[mask].shape[0] + 1)


def of_two_masks(x, mask, _):
    joined = torch.cat([x[mask], x[0], x[~mask]])
    return joined.sum(0), (x[mask] * x[mask.flip(1)].cos()).sum(0)


FUNCTIONS = (
    *(written_back, scattered, moved, experts_by_index, experts_by_split),
    *(guarded, reduced, cut, one_row_for_all, of_two_masks),
)


def inputs_for(seed, share):
    generator = torch.Generator().manual_seed(seed)
    x, mask = torch.randn(2, 3, 4, generator=generator), torch.rand(2, 3, generator=generator)
    return x, mask < share, torch.randint(-6, 7, (2, 3), generator=generator)


def masked(function):
    program = torch.export.export(Calling(function), inputs_for(0, 0.5))
    return transforms.selections_as_masks(program.run_decompositions(get_decomposition_table()))


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda each: each.__name__)
def test_masks_give_what_selections_do(function):
    program = masked(function)
    values = (node.meta.get("val") for node in program.graph.nodes)
    assert not any(open_axes(each) for each in values if isinstance(each, torch.Tensor))

    @settings(max_examples=25, deadline=None, derandomize=True)
    @given(st.integers(0, 999), st.sampled_from([0, 0.2, 0.5, 0.8, 1]), st.booleans())
    def holds(seed, share, has_nan):
        x, mask, numbers = inputs_for(seed, share)
        x[0, seed % 3, 0] = torch.nan if has_nan else 0
        wanted = function(x, mask, numbers)
        got = excerpts.evaluate(program.graph_module, (x, mask, numbers))
        wanted = list(wanted) if isinstance(wanted, tuple) else [wanted]
        torch.testing.assert_close(got, wanted, equal_nan=True)

    holds()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, mask, _: x[mask], "results whose sizes do not depend on values"),
        (lambda x, mask, _: x[mask].cumsum(0).sum(), "no cumsum across selected rows"),
        (lambda x, mask, _: x[mask].flip(0).cumsum(1).sum(), "no flip across selected rows"),
        (lambda x, mask, _: x[mask].T @ x[mask], "no mm across selected rows"),
        (lambda x, mask, _: x[mask].var(), "across selected rows"),
        (lambda x, mask, n: x[mask][n[0, :1] * 0], "no indexing into selected rows"),
    ],
)
def test_what_mixes_rows_in_another_way_is_declined(function, words):
    with pytest.raises(NotImplementedError, match=words):
        masked(function)


def test_the_bounds_that_an_export_asserts_are_no_checks_of_the_model(search):
    fix = search(Calling(lambda x, mask, _: x[mask].sum()), *inputs_for(0, 0.5)).fix
    assert fix.checked_on and not any(each.dropped_checks for each in fix.workarounds)


@pytest.mark.parametrize("function", [written_back, experts_by_index, experts_by_split])
def test_a_model_with_selections_gets_through(function, search, compiled):
    fixed = search(Calling(function), *inputs_for(0, 0.5))
    assert fixed.fix.checked_on
    inputs = inputs_for(1, 0.8)
    program = script_of(fixed)["apply"](torch.export.export(Calling(function), inputs))
    wanted = function(*inputs)
    wanted = list(wanted) if isinstance(wanted, tuple) else [wanted]
    torch.testing.assert_close(compiled(program, inputs), wanted)
