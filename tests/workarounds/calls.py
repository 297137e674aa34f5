"""For each op that has a rewrite, ways to call it. A dict at the end holds keyword arguments."""

import math

import torch
import torch.ao.quantization.fx._decomposed
import transformers.integrations.moe  # noqa: F401

from tests.workarounds.operands import (
    ANY,
    FLOATS,
    INTEGERS,
    NUMBERS,
    axes_of,
    batch,
    channels,
    convolution_backward,
    embedding_bag,
    general_convolution,
    image,
    index_put,
    plain_convolution,
    pooling_backward,
    put_under_masks,
    reduction,
    resizing,
    resizing_backward,
    scatter,
    segments,
    selection,
    transposed_convolution,
    window,
)

CALLS = {}


@torch.library.custom_op("test_calls::swish", mutates_args=())
def swish(x: torch.Tensor) -> torch.Tensor:
    return x * torch.sigmoid(x)


def calls(ops, dtypes, arguments):
    """An op is an aten op unless it names its library, and `{}` stands for 1, 2 and 3."""
    for pattern in ops.split():
        for axes in (1, 2, 3) if "{}" in pattern else (None,):
            library, _, name = pattern.format(axes).rpartition("::")
            name, _, overload = name.partition(".")
            # torch 2.14 has dropped some ops, such as `cholesky`.
            if not (packet := getattr(getattr(torch.ops, library or "aten"), name, None)):
                assert torch.__version__ >= "2.14", name
                continue
            op = getattr(packet, overload or "default")
            CALLS.setdefault(op, []).append((dtypes, arguments))


POWERS = (0, 1, 2, 3, 0.5, math.inf)
UNARY = """log1p expm1 atan asin acos angle sinh cosh tanh asinh acosh atanh isfinite sqrt
reciprocal erfc special_erfcx special_log_ndtr erfinv special_ndtri lgamma digamma i0 special_i0e
special_i1 special_i1e special_modified_bessel_i0 special_modified_bessel_i1"""
BITWISE = "__and__ __or__ __xor__"

calls(UNARY, (*FLOATS, torch.bool), lambda d, _: [d.x(60)])
calls("prims::acos test_calls::swish", FLOATS, lambda d, _: [d.x()])
calls("mul.Tensor", ANY, lambda d, _: [d.x(), d.of(d.mask(*d.shape), d.x(1)[0], d.x())])
calls("signbit", (torch.float32, torch.int8), lambda d, _: [d.x(60)])
calls("polygamma", FLOATS, lambda d, _: [d.number(0, 5), d.x(60)])
calls("frexp.Tensor", FLOATS, lambda d, _: [d.x(60) * d.of(1, 2.0**-130)])
calls("neg abs", NUMBERS, lambda d, _: [d.x()])
calls(
    "copysign.Tensor atan2 hypot fmax fmin maximum minimum logaddexp gcd lcm",
    NUMBERS,
    lambda d, _: [d.x(5, 8), d.x(8)],
)
calls(
    "add.Tensor sub.Tensor rsub.Tensor",
    INTEGERS,
    lambda d, _: [d.x(), d.x(), {"alpha": d.of(1, 3)}],
)
calls(
    "add.Scalar sub.Scalar rsub.Scalar copysign.Scalar pow.Tensor_Scalar",
    NUMBERS,
    lambda d, _: [d.x(), d.scalar()],
)
calls("pow.Scalar", NUMBERS, lambda d, _: [d.scalar(), d.x()])
calls("pow.Tensor_Tensor", NUMBERS, lambda d, _: [d.x(), d.x()])
calls("fmod.Tensor remainder.Tensor floor_divide", NUMBERS, lambda d, _: [d.x(), d.divisor()])
calls(
    "fmod.Tensor remainder.Tensor",
    FLOATS,
    lambda d, _: [d.x(60), (d.normal(60) * 30).exp().to(d.dtype)],
)
calls("fmod.Scalar remainder.Scalar", NUMBERS, lambda d, _: [d.x(60), d.scalar()])
calls("remainder.Scalar_Tensor", NUMBERS, lambda d, _: [d.scalar(), d.divisor()])
calls("div.Tensor_mode", INTEGERS, lambda d, _: [d.x(), d.divisor(), {"rounding_mode": "floor"}])
calls("div.Scalar_mode", INTEGERS, lambda d, _: [d.x(), d.scalar(), {"rounding_mode": "floor"}])
calls(
    BITWISE.replace(" ", ".Tensor ") + ".Tensor",
    (*INTEGERS, torch.bool),
    lambda d, _: [d.x(), d.x()],
)
calls("__lshift__.Scalar __rshift__.Scalar", INTEGERS, lambda d, _: [d.x(), d.number(0, 7)])
calls("clamp", NUMBERS, lambda d, _: [d.x(), *d.of((None, 2), (1,), (0, 3), (3, 1))])
calls("clamp.Tensor", NUMBERS, lambda d, _: [d.x(), d.x(), d.of(None, d.x())])
calls("clamp_min clamp_max", NUMBERS, lambda d, _: [d.x(), d.scalar()])
calls("_to_copy", ANY, lambda d, _: [d.x(), {"dtype": torch.bool}])
calls("_to_copy", [torch.bool], lambda d, _: [d.x(), {"dtype": d.of(*NUMBERS)}])
calls("prims::convert_element_type", [torch.uint8, torch.bool], lambda d, _: [d.x(), d.of(*ANY)])
calls(
    "fake_quantize_per_channel_affine_cachemask",
    FLOATS,
    lambda d, _: [d.x(), *channels(d), -20, 20],
)
calls(
    "quantized_decomposed::quantize_per_channel",
    FLOATS,
    lambda d, _: [
        d.x().nan_to_num(),
        *channels(d, d.of(torch.float32, torch.float64)),
        -128,
        127,
        torch.int8,
    ],
)
calls(
    "quantized_decomposed::dequantize_per_channel",
    [torch.int8],
    lambda d, _: [d.x(), *channels(d), -128, 127, torch.int8],
)

calls(
    "cumsum cumprod logcumsumexp cummax cummin prod.dim_int",
    ANY,
    lambda d, _: [d.x(*d.along(9)), d.dim],
)
calls("prod any all argmax argmin max min median nanmedian", ANY, lambda d, _: [d.x()])
calls(
    "any.dim all.dim argmax argmin max.dim min.dim median.dim nanmedian.dim mode",
    ANY,
    lambda d, _: [d.x(), d.dim, d.flag()],
)
calls("amax amin any.dims", ANY, lambda d, _: [d.x(), [d.dim], d.flag()])
calls(
    "linalg_vector_norm",
    FLOATS,
    lambda d, _: [d.x(), d.of(*POWERS, -1), d.of(None, [d.dim]), d.flag()],
)
calls("_cdist_forward", FLOATS, lambda d, _: [d.x(4, 3), d.x(5, 3), d.of(*POWERS), None])
calls("_pdist_forward", FLOATS, lambda d, _: [d.x(4, 3), d.of(*POWERS)])
calls("sort", ANY, lambda d, _: [d.x(*d.along(d.number(1, 19))), d.dim, d.flag()])
calls(
    "sort.stable", ANY, lambda d, _: [d.x(), {"stable": True, "dim": d.dim, "descending": d.flag()}]
)
calls("topk kthvalue", NUMBERS, selection)
calls(
    "searchsorted.Tensor",
    NUMBERS,
    lambda d, _: [d.x(2, 6).sort().values, d.x(2, 9), {"right": d.flag()}],
)
calls("bucketize.Tensor", NUMBERS, lambda d, _: [d.x(), d.x(6).sort().values, {"right": d.flag()}])
calls("nonzero_static", ANY, lambda d, _: [d.x(), {"size": d.number(1, 9)}])
calls("histc", FLOATS, lambda d, _: [d.x(), d.number(1, 9), *d.of((), (-2, 3))])

calls("scatter.src scatter_add", ANY, lambda d, _: scatter(d))
calls("scatter_add", ANY, lambda d, _: [d.x(3), 0, d.index(3, 0), d.x(2)])
calls("scatter.value", NUMBERS, lambda d, _: scatter(d, source=False))
calls("scatter.reduce", NUMBERS, lambda d, _: [*scatter(d), {"reduce": d.of("add", "multiply")}])
calls(
    "scatter_reduce.two", ANY, lambda d, _: [*scatter(d), reduction(d), {"include_self": d.flag()}]
)
calls(
    "index_reduce",
    NUMBERS,
    lambda d, _: [
        d.x(),
        d.dim,
        d.index(d.shape[d.dim], 6),
        d.x(*d.along(6)),
        reduction(d),
        {"include_self": d.flag()},
    ],
)
calls("segment_reduce", FLOATS, segments)
calls("put", ANY, lambda d, _: [d.x(2, 3), d.index(6, 7, negative=True), d.x(7), d.flag()])
calls("index_put _unsafe_index_put", ANY, index_put)
calls("index_put", ANY, put_under_masks)
calls("masked_scatter", ANY, lambda d, _: [d.x(3, 4), d.mask(4), d.x(13)])
calls("index.Tensor _unsafe_index.Tensor", ANY, lambda d, op: index_put(d, op)[:2])
calls("index_select", ANY, lambda d, _: [d.x(), d.dim, d.index(d.shape[d.dim], 6)])
calls("gather", ANY, lambda d, _: scatter(d)[:3])
calls("embedding", NUMBERS, lambda d, _: [d.x(5, 3), d.index(5, *d.shape)])
calls("_embedding_bag _embedding_bag_forward_only", FLOATS, embedding_bag)

calls("roll", ANY, lambda d, _: [d.x(), [d.number(-7, 7)], d.of([], [d.dim])])
calls(
    "slice.Tensor slice_copy.Tensor",
    ANY,
    lambda d, _: [d.x(), d.dim, d.number(-7, 2), d.of(None, -1, 9, 2**63 - 1), d.of(1, 1, 2)],
)
calls("cat", ANY, lambda d, _: [[d.x(), d.x()[: d.of(0, 9)]]])
calls("expand expand_copy", ANY, lambda d, _: [d.x(3, 1), [2, 3, 4], {"implicit": d.flag()}])
calls("empty_like", ANY, lambda d, _: [d.x()])
calls("_assert_async.msg", [torch.bool], lambda d, _: [d.x(1), "it is set"])
calls("view_copy", ANY, lambda d, _: [d.x(), [-1]])
calls("flip", ANY, lambda d, _: [d.x(), [d.dim]])
calls("unfold unfold_copy", ANY, lambda d, _: [d.x(3, 7), 1, 3, 2])
calls("as_strided as_strided_copy", ANY, lambda d, _: [d.x(12), [2, 3], [1, 2], 1])
calls("diagonal diagonal_copy diag_embed tril triu", ANY, lambda d, _: [d.x(3, 4), d.number(-2, 2)])
calls("constant_pad_nd", ANY, lambda d, _: [d.x(3, 4), d.sizes(4, -1, 2), d.of(0, 1)])
calls(
    "reflection_pad{}d replication_pad{}d",
    NUMBERS,
    lambda d, op: [image(d, op), d.sizes(2 * axes_of(op), 0, 2)],
)
calls("upsample_nearest{}d _upsample_nearest_exact{}d", FLOATS, lambda d, op: resizing(d, op)[:2])

calls(
    "max_pool{}d max_pool2d_with_indices max_pool3d_with_indices",
    NUMBERS,
    lambda d, op: [image(d, op, 5), *window(d, op), [d.of(1, 1, 2)], d.flag()],
)
calls(
    "avg_pool{}d",
    (*FLOATS, torch.int64, torch.int64),
    lambda d, op: [image(d, op), *window(d, op), d.flag(), d.flag(), *d.of([], [3])][
        : len(op._schema.arguments)
    ],
)
calls(
    "avg_pool2d_backward avg_pool3d_backward _adaptive_avg_pool2d_backward "
    "_adaptive_avg_pool3d_backward max_pool2d_with_indices_backward "
    "max_pool3d_with_indices_backward adaptive_max_pool2d_backward adaptive_max_pool3d_backward",
    FLOATS,
    pooling_backward,
)
calls(
    "upsample_linear1d_backward upsample_bilinear2d_backward upsample_bicubic2d_backward "
    "upsample_trilinear3d_backward _upsample_bilinear2d_aa_backward "
    "_upsample_bicubic2d_aa_backward upsample_nearest{}d_backward "
    "_upsample_nearest_exact{}d_backward",
    FLOATS,
    resizing_backward,
)
calls("convolution_backward", FLOATS, convolution_backward)
calls(
    "adaptive_max_pool{}d adaptive_avg_pool{}d _adaptive_avg_pool2d _adaptive_avg_pool3d",
    FLOATS,
    lambda d, op: [image(d, op), d.sizes(axes_of(op))],
)
calls(
    "upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d "
    "_upsample_bilinear2d_aa _upsample_bicubic2d_aa",
    FLOATS,
    resizing,
)
calls(
    "upsample_bicubic2d.vec _upsample_bilinear2d_aa.vec",
    FLOATS,
    lambda d, op: [batch(d, op), None, d.flag(), [d.of(0.6, 1.0, 1.1, 2.0), 1.5]],
)
calls(
    "grid_sampler_3d",
    FLOATS,
    lambda d, _: [
        d.x(2, 2, *d.sizes(3)),
        d.x(2, *d.sizes(3, 1, 3), 3),
        d.number(0, 1),
        d.number(0, 2),
        d.flag(),
    ],
)
calls("convolution", FLOATS, general_convolution)
calls("conv{}d conv{}d.padding", FLOATS, plain_convolution)
calls(
    "conv_transpose1d conv_transpose2d.input conv_transpose3d.input", FLOATS, transposed_convolution
)

calls("mm matmul _int_mm", NUMBERS, lambda d, _: [d.x(3, 4), d.x(4, 2)])
calls("mm", NUMBERS, lambda d, _: [d.x(3, 4)[:, :0], d.x(4, 2)[:0]])
calls(
    "addmm", NUMBERS, lambda d, _: [d.x(2), d.x(3, 4)[:, :0], d.x(4, 2)[:0], {"beta": d.of(0, 3)}]
)
calls("bmm", NUMBERS, lambda d, _: [d.x(2, 3, 4), d.x(2, 4, 2)])
calls(
    "_grouped_mm transformers::grouped_mm_fallback",
    FLOATS,
    lambda d, _: [
        d.x(6, 8),
        d.normal(3, 8, 8).to(d.dtype),
        torch.tensor([*sorted(d.sizes(2, 0, 6)), 6]).int(),
    ],
)
calls(
    "linalg_inv_ex linalg_inv inverse _linalg_det linalg_det _linalg_slogdet "
    "linalg_lu_factor_ex linalg_lu linalg_qr",
    FLOATS,
    lambda d, _: [d.matrix(d.number(1, 9))],
)
calls(
    "linalg_qr linalg_lu geqrf",
    FLOATS,
    lambda d, _: [d.of(d.matrix(4)[:, :, :3], d.matrix(4)[:, :3])],
)
calls("linalg_qr", FLOATS, lambda d, _: [d.matrix(4)[:, :, : d.number(1, 4)], "complete"])
calls("linalg_householder_product", FLOATS, lambda d, _: [d.x(2, 4, 3), d.x(2, d.number(1, 3))])
calls("ormqr", FLOATS, lambda d, _: [d.x(2, 4, 3), d.x(2, 3), d.x(2, 4, 4), d.flag(), d.flag()])
calls(
    "linalg_solve linalg_solve_ex _linalg_solve_ex",
    FLOATS,
    lambda d, _: [d.matrix(), d.x(2, 3, 3), {"left": d.flag()}],
)
calls("linalg_solve", FLOATS, lambda d, _: [d.matrix(), d.x(3)])
calls("lu_unpack", FLOATS, lambda d, _: [d.x(2, 4, 3), d.index(2, 2, 3).int() + 3])
calls(
    "linalg_lu_solve",
    FLOATS,
    lambda d, _: [
        d.matrix(definite=True),
        d.index(2, 2, 3).int() + 2,
        d.x(2, 3, 3),
        {"left": d.flag(), "adjoint": d.flag()},
    ],
)
calls(
    "linalg_solve_triangular",
    FLOATS,
    lambda d, _: [
        d.matrix(definite=True),
        d.x(2, 3, 3),
        {"upper": d.flag(), "left": d.flag(), "unitriangular": d.flag()},
    ],
)
calls(
    "triangular_solve",
    FLOATS,
    lambda d, _: [d.x(2, 3, 2), d.matrix(definite=True), d.flag(), d.flag()],
)
calls("cholesky_solve", FLOATS, lambda d, _: [d.x(2, 3, 2), d.matrix(definite=True), d.flag()])
calls("cholesky cholesky_inverse", FLOATS, lambda d, _: [d.matrix(definite=True), d.flag()])
calls(
    "linalg_cholesky linalg_cholesky_ex",
    FLOATS,
    lambda d, _: [d.matrix(4, definite=d.flag()), {"upper": d.flag()}],
)
