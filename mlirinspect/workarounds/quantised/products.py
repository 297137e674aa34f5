"""Takes the scales out of convolutions and matrix products, so that they multiply whole numbers.

A product is linear in each operand, so `conv((x - a) * s, (w - b) * t)` is
`conv(x - a, w - b) * (s * t)` as long as no scale varies within a sum. That holds for one scale per
tensor, and for one per output channel. The bias stays in floats and is added last, since rounding
it to the accumulator's step would change the result.

TOSA's integer ops take int8, and one constant zero point for each operand. So uint8 is moved down
by 128. A zero point that varies by channel, or is computed at run time, is multiplied out:
`conv(x, w - b)` is `conv(x, w) - b * conv(x, ones)`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import statically_known_true

from mlirinspect.workarounds.applying import edited, replace_node, without_choice_of_kernel
from mlirinspect.workarounds.quantised.operands import (
    Quantised,
    dequantisation_of,
    moved,
    quantised_operand,
)
from mlirinspect.workarounds.rewrites.any_op import decomposed_by_pytorch
from mlirinspect.workarounds.rewrites.common import Rule, constant, name_of, per_axis
from mlirinspect.workarounds.rewrites.pointwise.integers import as_signed
from mlirinspect.workarounds.transforms import Transform

PLAIN_PRODUCTS = ("convolution", "mm", "bmm")
# fmt: off
_MADE_OF_PRODUCTS = {
    "addmm", "baddbmm", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "einsum", "linear", "matmul",
}
# fmt: on


def is_quantised_product(node: fx.Node) -> bool:
    if name_of(node.target) not in (*PLAIN_PRODUCTS, *_MADE_OF_PRODUCTS):
        return False
    operands: list[fx.Node] = []
    fx.map_arg(node.args, operands.append)
    return sum(bool(dequantisation_of(each)) for each in operands) >= 2


@Transform(
    "a quantised convolution or matrix product in floats",
    is_quantised_product,
    note_on_script="Only export_and_import gives integers. The program that apply returns has "
    "the same whole numbers in float32, since PyTorch has no integer convolution.",
)
def integer_products(program: ExportedProgram) -> ExportedProgram:
    """The same on int8, summed in int32, with the scales and the bias applied afterwards."""
    with without_choice_of_kernel():
        return edited(program, _sign_levels, _take_scales_out)


def _sign_levels(module: fx.GraphModule) -> None:
    """Levels that only go from `quantize` to `dequantize` can be int8 as well as uint8."""
    for node in module.graph.nodes:
        is_pair = str(node.target) == "quantized_decomposed.quantize_per_tensor.default" and all(
            str(each.target) == "quantized_decomposed.dequantize_per_tensor.default"
            for each in node.users
        )
        if is_pair and node.meta["val"].dtype == torch.uint8:
            for each in (node, *node.users):
                x, scale, *levels, _ = each.args
                each.args = (x, scale, *(level - 128 for level in levels), torch.int8)
            node.meta |= {"val": node.meta["val"].to(torch.int8), "tensor_meta": None}


def _take_scales_out(module: fx.GraphModule) -> None:
    def visit(node: fx.Node) -> None:
        if name_of(node.target) in PLAIN_PRODUCTS:
            take_scales_out_of(node)
            return
        for each in replace_node(node, Rule(decomposed_by_pytorch, "op"))[0]:
            if is_quantised_product(each):
                visit(each)

    for node in list(filter(is_quantised_product, module.graph.nodes)):
        visit(node)
    module.graph.eliminate_dead_code()


def take_scales_out_of(node: fx.Node) -> None:
    """Rewrite one of the plain products, unless it cannot be computed in integers."""
    x, w, *others = node.args
    summed, rule = ([-1], [-2]), Rule(_matrix_product_of_levels)
    if name_of(node.target) == "convolution":
        is_transposed, groups, dims = others[4], others[6], range(w.meta["val"].dim())
        # A transposed weight has its output channels second, and only those of one group.
        kept = ([1] if groups == 1 else []) if is_transposed else [0]
        summed = list(dims[1:]), [dim for dim in dims if dim not in kept]
        rule = Rule(_convolution_of_levels)
    operands = list(map(quantised_operand, (x, w), summed))
    if all(operands) and sums_fit_int32(node):
        node.args = (node.meta["val"].dtype, *operands, *others)
        replace_node(node, rule)


def sums_fit_int32(product: fx.Node) -> bool:
    shape = product.args[1].meta["val"].shape
    terms = shape[-2]
    if name_of(product.target) == "convolution":
        is_transposed = product.args[6]
        terms = shape[0 if is_transposed else 1] * math.prod(shape[2:])
    return bool(statically_known_true(terms * 255**2 < 2**31))


class _Factor(NamedTuple):
    """An operand, as `(levels - zero - offset) * scale` with levels of int8."""

    levels: Tensor
    zero: int
    """The integer op subtracts this itself."""
    offset: Tensor | int
    scale: Tensor | float


def _factor(operand: Quantised, *, takes_zero: bool = True) -> _Factor:
    def shaped(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        start, stop, shape = operand.channels or (0, 1, [])
        return x.reshape(-1)[start:stop].reshape(shape).float()

    levels, zero = operand.levels, shaped(operand.zero)
    if levels.dtype == torch.uint8:
        levels, zero = _moved_down(levels), zero - 128
    levels, own = moved(levels, operand.moves, zero), 0
    if takes_zero and isinstance(zero, int) and -128 <= zero <= 127:
        own, zero = zero, 0
    return _Factor(levels, own, zero, shaped(operand.scale))


def _moved_down(levels: Tensor) -> Tensor:
    def compute() -> Tensor:
        return (as_signed(levels) - 128).to(torch.int8)

    return constant(compute) if type(levels) in (Tensor, torch.nn.Parameter) else compute()


def _scaled_product(
    product: Callable[[Tensor, Tensor], Tensor],
    factors: Sequence[_Factor],
    least_shapes: Sequence[Sequence[int]],
) -> Tensor:
    """An operand of ones may have its least shape, as the product is the same along the rest."""

    def terms(factor: _Factor, shape: Sequence[int]) -> list[tuple[Tensor, Any]]:
        found = [(whole_numbers(factor.levels, factor.zero), 1)]
        if isinstance(factor.offset, Tensor) or factor.offset:
            found += [(whole_numbers(torch.ones(shape, dtype=torch.int8), 0), -factor.offset)]
        return found

    left, right = map(terms, factors, least_shapes)
    first, *others = (_times(product(x, w), a * b) for x, a in left for w, b in right)
    return _times(sum(others, first), factors[0].scale * factors[1].scale)


def whole_numbers(levels: Tensor, zero: int) -> Tensor:
    dequantise = torch.ops.quantized_decomposed.dequantize_per_tensor
    return dequantise(levels, 1.0, zero, -128, 127, torch.int8)


def _times(x: Tensor, factor: Tensor | float) -> Tensor:
    return x * factor if isinstance(factor, Tensor) or factor != 1 else x


def _matrix_product_of_levels(dtype: torch.dtype, *operands: Quantised) -> Tensor:
    x, w = map(_factor, operands)
    *batch, terms, _ = w.levels.shape
    product = torch.bmm if batch else torch.mm
    return _scaled_product(product, (x, w), ([*batch, 1, terms], [*batch, terms, 1])).to(dtype)


def _convolution_of_levels(
    dtype: torch.dtype, image: Quantised, weight: Quantised, bias: Tensor | None, *options: Any
) -> Tensor:
    stride, padding, dilation, is_transposed, output_padding, groups = options
    # torch-mlir pads a transposed convolution with zeros, whatever the zero points are.
    x, w = (_factor(each, takes_zero=not is_transposed) for each in (image, weight))
    axes, kernel = x.levels.dim() - 2, list(w.levels.shape)
    by_channel = [-1, *[1] * axes]
    offset, scale = (z.reshape(by_channel) if isinstance(z, Tensor) else z for z in w[2:])
    if groups == 1:
        kernel[is_transposed] = 1
    # It also fuses no convolution of one axis, so that gets a second.
    added = int(axes == 1)
    x, w = (z._replace(levels=z.levels.unsqueeze(2)) if added else z for z in (x, w))
    kernel[2:2] = [1] * added
    stride, dilation = ([1] * added + per_axis(each, axes) for each in (stride, dilation))
    padding, output_padding = ([0] * added + per_axis(z, axes) for z in (padding, output_padding))

    def product(x: Tensor, w: Tensor) -> Tensor:
        options = stride, padding, dilation, is_transposed, output_padding, groups
        result = torch.convolution(x, w, None, *options)
        return result.squeeze(2) if added else result

    factors = x, w._replace(offset=offset, scale=scale)
    result = _scaled_product(product, factors, ([1, *x.levels.shape[1:]], kernel))
    return (result if bias is None else result + bias.reshape(by_channel)).to(dtype)
