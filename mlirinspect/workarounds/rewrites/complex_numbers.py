"""Complex ops and Fourier transforms, on real and imaginary parts.

No such op can be tried alone on a compiler without complex tensors. So these are not registered:
the step `complex_as_pairs` applies `on_pairs` to all of them at once.
"""

import math
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import (
    Matched,
    constant,
    fill_unless,
    map_tensors,
    name_of,
    padded,
    require,
)

Pair = tuple[Any, Any]


def parts(z: Any) -> Pair:
    if not isinstance(z, Tensor):
        return z.real, z.imag
    return tuple(torch.view_as_real(z).unbind(-1)) if z.is_complex() else (z, torch.zeros_like(z))


def product(left: Pair, right: Pair, times: Any = torch.mul) -> Pair:
    (a, b), (c, d) = left, right
    return times(a, c) - times(b, d), times(a, d) + times(b, c)


def fourier(z: Pair, dim: int, size: int, kept: int, forward: bool, mirrored: bool = False) -> Pair:
    """Compute the first `kept` terms of a transform of that size, as a product with its matrix."""
    given, dtype = z[0].shape[dim], z[0].dtype
    require(given * kept <= 2**24, "a transform of at most 4,096 points")

    def matrix() -> Pair:
        row = torch.arange(given).unsqueeze(-1)
        angle = (row * torch.arange(kept) % size).double() * (2 * math.pi / size)
        # In half a spectrum, each frequency but the two ends also stands for its mirror image.
        weight = 1 + mirrored * (2 * row % size != 0)
        return (weight * angle.cos()).to(dtype), (weight * angle.sin() * (-1) ** forward).to(dtype)

    real, imaginary = product([each.movedim(dim, -1) for each in z], constant(matrix), torch.matmul)  # type: ignore[arg-type]
    return real.movedim(-1, dim), imaginary.movedim(-1, dim)


def fourier_transform(name: str, x: Tensor, dims: list[int], scaling: int, last: Any) -> Any:
    """`last` says whether it is one-sided, whether it is forward, or how long the result is."""
    z, sizes = parts(x), [x.shape[dim] for dim in dims]
    if name == "_fft_c2r":
        sizes[-1] = last
    for dim, size in zip(dims, sizes, strict=True):
        is_half = dim == dims[-1] and name != "_fft_c2c" and last
        kept = size // 2 + 1 if is_half and name == "_fft_r2c" else size
        forward = last if name == "_fft_c2c" else name == "_fft_r2c"
        z = fourier(z, dim, size, kept, forward, mirrored=bool(is_half) and name == "_fft_c2r")
    real, imaginary = (each / math.prod(sizes) ** (scaling / 2) for each in z)
    return real if name == "_fft_c2r" else (real, imaginary)


def stft_by_frames(
    x: Tensor,
    size: int,
    hop: int | None = None,
    length: int | None = None,
    window: Tensor | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    window = torch.ones(length or size, dtype=x.dtype) if window is None else window
    require(not (x.is_complex() or window.is_complex() or align_to_window), "a real, plain stft")
    before = (size - len(window)) // 2
    frames = x.unfold(-1, size, hop or size // 4)
    frames = frames * padded(window, 0, before, size - len(window) - before)
    transform = torch.fft.fft if onesided is False else torch.fft.rfft
    spectrum = transform(frames, norm="ortho" if normalized else None).transpose(-1, -2)
    return spectrum if return_complex else torch.view_as_real(spectrum)


def computed_on_parts(op: Any, *args: Any, **kwargs: Any) -> Any:
    name = name_of(op)
    if name in ("_fft_r2c", "_fft_c2c", "_fft_c2r"):
        return fourier_transform(name, *args)
    if name in ("fft_r2c", "fft_c2c", "fft_c2r"):
        last = next(value for key, value in kwargs.items() if key != "dim")
        return fourier_transform(f"_{name}", args[0], kwargs["dim"], 0, last)
    if name == "complex":
        return args
    if name == "polar":
        return args[0] * args[1].cos(), args[0] * args[1].sin()
    if name in ("mul", "mm", "bmm", "matmul"):
        return product(parts(args[0]), parts(args[1]), torch.mul if name == "mul" else torch.matmul)
    if name in ("add", "sub", "div"):
        (a, b), (c, d), alpha = parts(args[0]), parts(args[1]), kwargs.get("alpha", 1)
        if name == "div":
            return tuple(each / (c * c + d * d) for each in product((a, b), (c, -d)))
        # PyTorch multiplies by a complex `alpha`, so a part that is not finite spoils the other.
        pairs = (op(a, c, alpha=alpha), d), (op(b, d, alpha=alpha), c)
        return tuple(
            x if not isinstance(y, Tensor) else fill_unless(y.abs() < math.inf, x, math.nan)
            for x, y in pairs
        )
    if name in ("abs", "angle"):
        a, b = parts(args[0])
        return torch.hypot(a, b) if name == "abs" else torch.atan2(b, a)
    if name == "exp":
        a, b = parts(args[0])
        return a.exp() * b.cos(), a.exp() * b.sin()
    if name in ("_conj", "conj", "conj_physical", "convert_element_type", "_to_copy"):
        a, b = parts(args[0])
        return a, -b if "conj" in name else b
    moves = "alias cat clone expand flip index index_select permute select slice squeeze unsqueeze"
    is_linear = name in f"{moves} view _unsafe_view transpose t mean neg sum where".split()
    require(is_linear or (name == "constant_pad_nd" and not any(args[2:])), f"no complex {name}")
    call = torch.reshape if "view" in name else op
    return tuple(
        call(*map_tensors(lambda x, n=n: parts(x)[n] if x.is_complex() else x, args), **kwargs)  # type: ignore[misc]
        for n in (0, 1)
    )


def unpaired(as_complex: Matched) -> Tensor:
    """`view_as_real(view_as_complex(x))` is `x`."""
    return as_complex.args[0]


def on_pairs(op: Any, *args: Any, **kwargs: Any) -> Tensor:
    wanted, result = op(*args, **kwargs), computed_on_parts(op, *args, **kwargs)
    require(wanted.dtype != torch.bool, "no cast of complex numbers to bool")
    if not wanted.is_complex():
        return (result[0] if isinstance(result, tuple) else result).to(wanted.dtype)
    both = [each.to(wanted.dtype.to_real()).expand(wanted.shape) for each in result]
    return torch.view_as_complex(torch.stack(both, -1))
