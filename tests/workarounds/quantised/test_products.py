"""Quantised convolutions and matrix products reach TOSA in integers, with the right values."""

import re
from functools import partial

import pytest
import torch
import torch_mlir.fx
from torch.nn import functional

from mlirinspect.pytorch.export import export
from mlirinspect.pytorch.model import Model
from mlirinspect.workarounds.quantised import (
    has_fused_products,
    integer_products,
    spelled_for_fusion,
)
from tests.quantised import Layer, rounded
from tests.workarounds.support import Calling

torch.manual_seed(0)
IMAGE, ROWS = torch.randn(2, 4, 7, 6), torch.randn(2, 3, 8)
UNSIGNED = {"dtype": torch.uint8, "rounding": partial(rounded, dtype=torch.uint8)}


def conv(**options):
    return partial(functional.conv2d, **options)


def reflected(x, weight, bias):
    return functional.conv2d(functional.pad(x, (1, 1, 1, 1), "reflect"), weight, bias)


def attention(x):
    heads = rounded(x).view(2, 3, 2, 4).transpose(1, 2)
    return heads @ rounded(x.flip(1), 0.02, -9).view(2, 3, 2, 4).permute(0, 2, 3, 1)


IN_INTEGERS = {
    "strided": (Layer(conv(stride=2, padding=1), 6, 4, 3, 3, spread=7), IMAGE),
    "dilated": (Layer(conv(dilation=2, padding=(2, 1)), 6, 4, 3, 2, axis=0), IMAGE),
    "same size": (Layer(conv(padding="same"), 6, 4, 2, 2, axis=0, **UNSIGNED), IMAGE),
    "reflected": (Layer(reflected, 6, 4, 3, 3, axis=0), IMAGE),
    "unbatched": (Layer(conv(padding=1), 6, 4, 3, 3, axis=0, spread=9, **UNSIGNED), IMAGE[0]),
    "depthwise": (Layer(conv(groups=4, padding=1), 8, 1, 3, 3, axis=0, spread=9), IMAGE),
    "grouped": (Layer(conv(groups=2, padding=1, stride=2), 6, 2, 3, 3, axis=0), IMAGE),
    "one axis": (Layer(partial(functional.conv1d, padding=2), 5, 3, 3, axis=0, spread=3), ROWS),
    "three axes": (Layer(partial(functional.conv3d, padding=1), 3, 2, 2, 2, 2), IMAGE[None]),
    "transposed": (
        Layer(partial(functional.conv_transpose2d, stride=2, padding=1), 4, 3, 3, 3, axis=1),
        IMAGE,
    ),
    "linear": (Layer(functional.linear, 5, 8, axis=0, spread=9, **UNSIGNED), ROWS),
    "vector": (Layer(functional.linear, 5, 8, axis=0), ROWS[0, 0]),
    "some rows": (Layer(lambda x, w, _: x @ w.chunk(3)[1].T, 6, 8, axis=0), ROWS),
    "weight first": (Layer(lambda x, w, _: w @ x, 5, 3, axis=0, spread=4), ROWS),
    "einsum": (Layer(lambda x, w, _: torch.einsum("bik,kj->jbi", x, w), 8, 5, axis=1), ROWS),
    "attention": (Calling(attention), ROWS),
}
IN_FLOATS = {
    "scales within a sum": (Layer(lambda x, w, _: x @ w, 8, 5, axis=0), ROWS),
    "only weights": (Layer(functional.linear, 5, 8, rounding=torch.tanh), ROWS),
    "padded with ones": (
        Layer(lambda x, w, b: conv()(functional.pad(x, (1, 1), value=1.0), w, b), 6, 4, 3, 3),
        IMAGE,
    ),
    "sum that could overflow": (Layer(functional.linear, 1, 40_000), torch.randn(1, 40_000)),
}


def elements_multiplied(tosa):
    return set(re.findall(r"tosa\.(?:\w*conv\dd|matmul) .*: \(tensor<[\dx]*(\w+)>", str(tosa)))


@pytest.mark.parametrize("case", IN_INTEGERS)
def test_a_product_is_in_integers_and_right(compiled, case):
    model, x = IN_INTEGERS[case]
    program = integer_products(export(Model(model, (x,))))
    torch.testing.assert_close(program.module()(x), model(x))
    torch.testing.assert_close(*compiled(spelled_for_fusion(program), [x]), model(x))
    tosa = torch_mlir.fx.export_and_import(
        spelled_for_fusion(program), decomposition_table={}, output_type="tosa"
    )
    assert elements_multiplied(tosa) == {"i8"}


def test_a_batch_stays_dynamic():
    model, x = IN_INTEGERS["depthwise"]
    dynamic = Model(model, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    program, larger = integer_products(export(dynamic)), x.repeat(9, 1, 1, 1)
    assert has_fused_products(spelled_for_fusion(program))
    torch.testing.assert_close(program.module()(larger), model(larger))


@pytest.mark.parametrize("case", IN_FLOATS)
def test_a_product_that_integers_cannot_give_is_left_alone(case):
    model, x = IN_FLOATS[case]
    program = spelled_for_fusion(integer_products(export(Model(model, (x,)))))
    assert not has_fused_products(program)
    torch.testing.assert_close(program.module()(x), model(x))
