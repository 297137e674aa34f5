"""Fourier transforms, as products with their matrices, and short-time ones in terms of those."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import constant, padded, require
from mlirinspect.workarounds.transforms.pairs import Pair, product


def fourier_matrix(
    dtype: torch.dtype, given: int, size: int, kept: int, forward: bool, mirrored: bool
) -> Pair:
    """Make the rows for the `given` terms and the first `kept` columns of a transform."""
    row = torch.arange(given).unsqueeze(-1)
    steps = row * torch.arange(kept) % size
    angle = steps.double() * (2 * math.pi / size)
    # As pi is rounded, its sine is not quite zero, and a real term would get an imaginary part.
    cosine, sine = angle.cos() * (4 * steps % (2 * size) != size), angle.sin() * (2 * steps != size)
    # In half a spectrum, each frequency but the two ends also stands for its mirror image.
    weight = 1 + mirrored * (2 * row % size != 0)
    return (weight * cosine).to(dtype), (weight * sine * (-1) ** forward).to(dtype)


def fourier_transform(kind: str, z: Pair, dims: list[int], scaling: int, last: Any) -> Pair:
    """`kind` is "r2c", "c2c" or "c2r".

    For these, `last` says if the result is one-sided, if it is forward, and how long it is.
    """
    sizes = [z[0].shape[dim] for dim in dims]
    if kind == "c2r":
        sizes[-1] = last
    for turn, (dim, size) in enumerate(zip(dims, sizes, strict=True)):
        is_half = bool(dim == dims[-1] and kind != "c2c" and last)
        given, kept = z[0].shape[dim], size // 2 + 1 if is_half and kind == "r2c" else size
        require(given * kept <= 2**24, "a transform of at most 4,096 points")
        forward = last if kind == "c2c" else kind == "r2c"
        form = z[0].dtype, given, size, kept, forward, is_half and kind == "c2r"
        cosines, sines = constant(functools.partial(fourier_matrix, *form))
        a, b = (each.movedim(dim, -1) for each in z)
        if kind == "r2c" and turn == 0:
            a, b = a @ cosines, a @ sines
        else:
            a, b = product((a, b), (cosines, sines), torch.matmul)
        z = a.movedim(-1, dim), b.movedim(-1, dim)
    scale = math.prod(sizes) ** (scaling / 2)
    return (z[0] / scale, z[1] / scale) if scaling else z


def centred_window(window: Tensor | None, length: int | None, size: int, like: Tensor) -> Tensor:
    window = torch.ones(length or size, dtype=like.real.dtype) if window is None else window
    before = (size - len(window)) // 2
    return padded(window, 0, before, size - len(window) - before)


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
    """Cut the signal into frames, and transform each under the window."""
    require(not align_to_window, "frames that are not aligned to the window")
    frames = x.unfold(-1, size, hop or size // 4) * centred_window(window, length, size, x)
    transform = torch.fft.fft if onesided is False or frames.is_complex() else torch.fft.rfft
    spectrum = transform(frames, norm="ortho" if normalized else None).transpose(-1, -2)
    is_complex = frames.is_complex() if return_complex is None else return_complex
    return spectrum if is_complex else torch.view_as_real(spectrum)


def centred_stft_by_frames(
    x: Tensor,
    size: int,
    hop: int | None = None,
    length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    *options: Any,
) -> Tensor:
    if center:
        x = torch.nn.functional.pad(x.unsqueeze(-2), [size // 2] * 2, pad_mode).squeeze(-2)
    return stft_by_frames(x, size, hop, length, window, *options)


def overlap_added(frames: Tensor, hop: int) -> Tensor:
    """Sum the rows of each matrix, each shifted by `hop` against the one before."""
    count, size = frames.shape[-2:]
    pieces = padded(frames, -1, 0, -size % hop).split(hop, -1)
    shifted = [padded(each, -2, n, len(pieces) - 1 - n) for n, each in enumerate(pieces)]
    return sum(shifted[1:], shifted[0]).flatten(-2).narrow(-1, 0, size + hop * (count - 1))


def istft_by_frames(
    spectrum: Tensor,
    size: int,
    hop: int | None = None,
    window_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """Transform each frame back, add them up under the window, and divide by its own sum."""
    window = centred_window(window, window_length, size, spectrum)
    require(not window.is_complex(), "a real window")
    transform = torch.fft.ifft if return_complex else torch.fft.irfft
    frames = transform(spectrum.transpose(-1, -2), size, norm="ortho" if normalized else None)
    squares = (window * window).expand(frames.shape[-2:])
    signal, envelope = (overlap_added(x, hop or size // 4) for x in (frames * window, squares))
    start = size // 2 * center
    kept = slice(start, start + length if length else len(envelope) - start)
    signal = signal[..., kept] / envelope[kept]
    return padded(signal, -1, 0, length - signal.shape[-1]) if length else signal
