"""Takes complex tensors out of a graph.

No complex op can be tried alone on a compiler without complex tensors, so all are replaced at once.
Each becomes `view_as_real` of its operands, real ops on their parts, and `view_as_complex` of the
result. Then each `view_as_real` cancels the `view_as_complex` before it. So `(z * w).abs()` becomes
`hypot(a*c - b*d, a*d + b*c)`, and a view stays only where the program takes or returns one.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram

from mlirinspect.workarounds.applying import edited, replace_node
from mlirinspect.workarounds.rewrites.any_op import decomposed_by_pytorch, without_assertion
from mlirinspect.workarounds.rewrites.common import (
    Matched,
    Rule,
    declaration_of,
    map_tensors,
    name_of,
    tensors_in,
)
from mlirinspect.workarounds.transforms.fourier import (
    centred_stft_by_frames,
    fourier_transform,
    istft_by_frames,
    stft_by_frames,
)
from mlirinspect.workarounds.transforms.pairs import (
    Pair,
    complex_exp,
    complex_log,
    complex_power,
    complex_reciprocal,
    complex_sigmoid,
    complex_sign,
    complex_sqrt,
    complex_sum,
    from_polar,
    parts,
    product,
    quotient,
    scaled_by_real,
)
from mlirinspect.workarounds.transforms.registry import Transform

# These get a pair for each operand.
_ON_PAIRS: dict[str, Callable[..., Any]] = {
    "abs": lambda z: torch.hypot(*z),
    "add": complex_sum,
    "angle": lambda z: torch.atan2(z[1], z[0]),
    "complex": lambda a, b: (a[0], b[0]),
    "div": quotient,
    "eq": lambda z, w: (z[0] == w[0]) & (z[1] == w[1]),
    "exp": complex_exp,
    "imag": lambda z: z[1],
    "log": complex_log,
    "ne": lambda z, w: (z[0] != w[0]) | (z[1] != w[1]),
    "polar": lambda size, angle: from_polar(size[0], angle[0]),
    "real": lambda z: z[0],
    "reciprocal": complex_reciprocal,
    "sgn": complex_sign,
    "sigmoid": complex_sigmoid,
    "sqrt": complex_sqrt,
    "sub": lambda z, w, alpha=1: complex_sum(z, w, -alpha),
    **dict.fromkeys(["_conj", "conj", "_conj_physical", "conj_physical"], lambda z: (z[0], -z[1])),
    **dict.fromkeys(["mm", "bmm", "matmul"], lambda z, w: product(z, w, torch.matmul)),
}
# fmt: off
# These do to each part what they do to the whole.
_PART_BY_PART = {
    "alias", "broadcast_in_dim", "cat", "clone", "constant_pad_nd", "copy", "cumsum", "diagonal",
    "expand", "flip", "gather", "index", "index_put", "index_select", "lift_fresh_copy", "mean",
    "neg", "permute", "repeat", "roll", "select", "select_scatter", "slice", "slice_scatter",
    "split", "split_with_sizes", "squeeze", "stack", "sum", "t", "transpose", "tril", "triu",
    "unbind", "unfold", "_unsafe_view", "unsqueeze", "view", "where",
}
_FILLED = {"full", "full_like", "new_full", "scalar_tensor"}
_BLANK = {
    "empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided",
    "new_zeros", "zeros", "zeros_like",
}
# PyTorch's kernels for other ops skip or rescale terms, which shows when one is not finite.
_EXACT_ON_PAIRS = _PART_BY_PART - {"mean"} | _FILLED | _BLANK | {
    "abs", "add", "angle", "_assert_tensor_metadata", "complex", "_conj", "_conj_physical",
    "conj_physical", "convert_element_type", "eq", "ne", "polar", "sub", "_to_copy",
    "view_as_complex", "view_as_real",
}
# fmt: on
_BY_FRAMES: dict[str, Callable[..., Any]] = {
    "aten.stft.default": stft_by_frames,
    "aten.stft.center": centred_stft_by_frames,
    "aten.istft.default": istft_by_frames,
}


def _complex_values(nodes: Iterable[fx.Node]) -> list[Tensor]:
    return [x for x in tensors_in([each.meta.get("val") for each in nodes]) if x.is_complex()]


def _is_complex(node: fx.Node) -> bool:
    name = name_of(node.target)
    is_fourier = name.startswith(("fft_", "stft")) and "shift" not in name
    return is_fourier or bool(name and _complex_values([node, *node.all_input_nodes]))


def _mixes_parts(node: fx.Node) -> bool:
    if (name := name_of(node.target)) == "mul" and _is_complex(node):
        return any(isinstance(each, complex) for each in node.args)
    return _is_complex(node) and name not in _EXACT_ON_PAIRS


@Transform(
    "complex arithmetic",
    _is_complex,
    assumes="The operands and results of its Fourier transforms and complex arithmetic are finite.",
    is_inexact=_mixes_parts,
)
def complex_as_pairs(program: ExportedProgram) -> ExportedProgram:
    """Real and imaginary parts, and a matrix product for each Fourier transform."""
    return edited(program, _split_complex_numbers, cancel_pairings)


def _split_complex_numbers(module: fx.GraphModule) -> None:
    waiting = list(module.graph.nodes)
    while waiting:
        node = waiting.pop(0)
        if not _is_complex(node) or name_of(node.target) in ("view_as_complex", "view_as_real"):
            continue
        if not node.users:
            replace_node(node, Rule(without_assertion))
        elif by_frames := _BY_FRAMES.get(str(node.target)):
            waiting[:0], _ = replace_node(node, Rule(by_frames))
        elif _formula_for(node.target):
            replace_node(node, Rule(on_pairs, "op"))
        else:
            waiting[:0], _ = replace_node(node, Rule(_decomposed_further, "op"))


def _decomposed_further(op: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return decomposed_by_pytorch(op, *args, **kwargs)
    except NotImplementedError:
        raise NotImplementedError(f"it has no formula for a complex {name_of(op)}") from None


def cancel_pairings(module: fx.GraphModule) -> None:
    """`view_as_real(view_as_complex(x))` is `x`."""

    def unpaired(as_complex: Matched) -> Tensor:
        return as_complex.args[0]

    module.graph.eliminate_dead_code()
    for node in [each for each in module.graph.nodes if name_of(each.target) == "view_as_real"]:
        if name_of(node.args[0].target) == "view_as_complex":
            replace_node(node, Rule(unpaired, fed_by=("view_as_complex",)))
    module.graph.eliminate_dead_code()


def on_pairs(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Compute an op that has a formula, with complex tensors only before and after it."""
    wanted = op(*args, **kwargs)
    dtypes = (each.dtype for each in tensors_in((args, wanted)) if each.is_complex())
    dtype = functools.reduce(torch.promote_types, dtypes).to_real()

    def joined(like: Tensor, result: Any) -> Tensor:
        if not like.is_complex():
            real = result[0] if isinstance(result, tuple) else result
            return real.to(like.dtype).expand(like.shape)
        both = [each.to(like.dtype.to_real()).expand(like.shape) for each in result]
        return torch.view_as_complex(torch.stack(both, -1))

    result = _formula_for(op)(op, dtype, *args, **kwargs)
    if isinstance(wanted, Tensor):
        return joined(wanted, result)
    return list(map(joined, wanted, zip(*result, strict=True)))


def _formula_for(op: Any) -> Any:
    """A formula takes the op, the dtype of the parts, and the op's arguments."""
    name = name_of(op)
    if name.lstrip("_") in ("fft_r2c", "fft_c2c", "fft_c2r"):
        return _transformed_pair
    if name in _FILLED | _BLANK:
        return lambda _op, dtype, /, *args, **_: parts(args[-1] if name in _FILLED else 0, dtype)
    if name in ("_to_copy", "convert_element_type"):
        return _cast_pair
    if str(op) == "aten.pow.Tensor_Scalar":
        return lambda _op, dtype, z, exponent: complex_power(parts(z, dtype), exponent)
    if name == "mul":
        return _product_of
    if name in _ON_PAIRS:
        return _on_each_pair
    return _part_by_part if name in _PART_BY_PART else None


def _on_each_pair(op: Any, dtype: torch.dtype, *args: Any, **kwargs: Any) -> Any:
    return _ON_PAIRS[name_of(op)](*(parts(each, dtype) for each in args), **kwargs)


def _product_of(_op: Any, dtype: torch.dtype, z: Any, w: Any) -> Pair:
    for factor, other in ((w, z), (z, w)):
        if not (factor.is_complex() if isinstance(factor, Tensor) else isinstance(factor, complex)):
            return scaled_by_real(parts(other, dtype), parts(factor, dtype)[0])
    return product(parts(z, dtype), parts(w, dtype))


def _transformed_pair(op: Any, dtype: torch.dtype, x: Tensor, *args: Any, **kwargs: Any) -> Pair:
    """The `prims` ops name their arguments, and do not scale."""
    options = args or (kwargs.pop("dim"), 0, *kwargs.values())
    return fourier_transform(name_of(op)[-3:], parts(x, dtype), *options)


def _cast_pair(op: Any, dtype: torch.dtype, x: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    a, b = parts(x, dtype)
    return (a != 0) | (b != 0) if op(x, *args, **kwargs).dtype == torch.bool else (a, b)


def _part_by_part(op: Any, dtype: torch.dtype, /, *args: Any, **kwargs: Any) -> Any:
    call = torch.reshape if "view" in name_of(op) else op
    kwargs |= {"dtype": dtype} if kwargs.get("dtype") else {}

    def part(n: int, parameter: Any, given: Any) -> Any:
        if parameter.name in ("index", "indices", "condition"):
            return given
        if parameter.name == "value":
            return (given.real, given.imag)[n]
        return map_tensors(lambda x: parts(x, dtype)[n], given)

    both = (map(functools.partial(part, n), declaration_of(op).arguments, args) for n in (0, 1))
    return tuple(call(*each, **kwargs) for each in both)
