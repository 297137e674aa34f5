"""Generated inputs cover what the model accepts, and no more."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mlirinspect import InputError
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.sizes import other_shapes
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.reference.eager import EagerReference
from mlirinspect.reference.generation import check_ranges, generated_inputs
from tests.diagnose.numerics.support import Function

NO_STATE = torch.export.ExportGraphSignature([], [])
IDS = torch.ones(64, dtype=torch.int64)


def reference_of(function, *args):
    return EagerReference(Model(Function(function), args), NO_STATE)


def drawn(function, *args, **ranges):
    """All values that each input got."""
    sets = [each.inputs for each in generated_inputs(reference_of(function, *args), ranges)]
    return [np.concatenate([each[name].ravel() for each in sets]) for name in sets[0]]


def span(values):
    return values.min().item(), values.max().item()


@settings(max_examples=12)
@given(st.integers(2, 60_000))
def test_indices_cover_exactly_the_valid_ones(rows):
    table = torch.zeros(rows, 1)
    assert span(*drawn(lambda ids: table[ids], IDS)) == (-rows, rows - 1)
    assert span(*drawn(lambda ids: torch.embedding(table, ids), IDS)) == (0, rows - 1)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (torch.uint8, (0, 255)),
        (torch.int16, (-(2**15), 2**15 - 1)),
        (torch.int64, (-(2**24), 2**24)),
        (torch.bool, (False, True)),
    ],
)
def test_integers_cover_their_type(dtype, expected):
    assert span(*drawn(lambda x: x, torch.zeros(64, dtype=dtype))) == expected


def test_a_divisor_is_anything_but_zero():
    dividends, divisors = drawn(lambda x, y: x // y, IDS, IDS)
    assert 0 in dividends and 0 not in divisors
    assert span(divisors) == (-(2**24), 2**24)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_floats_have_both_signs_zeros_ties_and_several_magnitudes(dtype):
    [values] = drawn(lambda x: x, torch.ones(64, dtype=dtype))
    values = values.astype(float)
    assert np.isfinite(values).all()
    assert values.min() < -30 and values.max() > 30
    assert (values == 0).sum() > 2 and 0 < np.abs(values[values != 0]).min() < 0.02


def test_only_the_special_values_of_the_example_are_drawn():
    [values] = drawn(lambda x: x, torch.tensor([1, -torch.inf, 2, 3]))
    assert set(values[~np.isfinite(values)]) == {-np.inf}


def test_a_range_bounds_its_input():
    floats, integers = drawn(lambda x, y: x + y, torch.ones(64), IDS, x=(0.25, 8), y=(-3, 2**30))
    assert (span(floats), span(integers)) == ((0.25, 8), (-3, 2**30))


def test_an_input_with_a_structure_stays_as_it_is_where_a_draw_lacks_that():
    edges = torch.arange(9.0)
    values, boundaries = drawn(torch.bucketize, torch.ones(64), edges)
    assert values.min() < 0
    assert (boundaries.reshape(-1, 9) == edges.numpy()).all()


def test_an_input_that_is_a_size_stays_small():
    [counts] = drawn(lambda n: torch.zeros(n.item(), n.item()).sum(), torch.tensor(3))
    assert counts.max() <= 4096


def test_the_same_inputs_are_drawn_each_time():
    first, second = (drawn(lambda x, y: x + y, torch.ones(5), IDS[:5]) for _ in range(2))
    np.testing.assert_equal(first, second)


def test_other_sizes_keep_to_what_the_export_assumed():
    half = torch.export.Dim("half", min=2, max=6)
    shapes = {"x": {0: 2 * half}, "y": {0: half}}
    args = torch.ones(10), torch.ones(5)
    program = torch.export.export(Function(lambda x, y: x[::2] + y), args, dynamic_shapes=shapes)
    assert other_shapes(program) == [[(8,), (4,)], [(12,), (6,)], [(4,), (2,)]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x=1", "cannot read"),
        ("x=2:1", "cannot read"),
        ("0:1", "cannot read"),
        ("x=0:inf", "cannot read"),
        ("z=0:1", "no input tensor"),
        ("x=0:256", "uint8"),
        ("x=0:1.5", "uint8"),
    ],
)
def test_a_bad_range_is_refused(text, message):
    reference = reference_of(lambda x: x, torch.zeros(2, dtype=torch.uint8))
    with pytest.raises(InputError, match=message):
        check_ranges(CheckRequest.of(range=text).ranges, reference)
