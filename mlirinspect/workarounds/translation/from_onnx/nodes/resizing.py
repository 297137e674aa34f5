"""Resize, in all of its modes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from mlirinspect.ir.arrays import Array
from mlirinspect.pytorch.internals import untraced
from mlirinspect.workarounds.rewrites.common import require
from mlirinspect.workarounds.translation.from_onnx.nodes.registry import Node, constant, own_node
from mlirinspect.workarounds.translation.known import as_traced


@own_node("Resize Upsample")
def resize_axis_by_axis(node: Node, x: Any, *settings: Any) -> Tensor:
    """A gather or a matrix product along each axis that it resizes.

    Every mode is linear, and treats each axis alone. So ONNX Runtime tells the matrix of an axis:
    it is what becomes of the identity. The other axes have one element for that, and keep it.
    """
    x = as_traced(x)
    settings = tuple(each if each is None else constant(each, "size") for each in settings)
    require(not node.get("extrapolation_value"), "zeros outside the region")
    require(node.get("keep_aspect_ratio_policy", "stretch") == "stretch", "to stretch")
    if axes := node.get("axes"):
        node, settings = node.without("axes"), _for_all_axes(settings, axes, x.shape)
    for axis in range(x.dim()):
        if _keeps(axis, x, settings):
            continue
        matrix = _resized_identity(node, int(x.shape[axis]), axis, x.dim(), settings)
        if np.isin(matrix, (0, 1)).all() and (matrix.sum(0) == 1).all():
            x = x.index_select(axis, as_traced(matrix.argmax(0)))
        else:
            require(x.is_floating_point(), "floats")
            x = (x.movedim(axis, -1) @ as_traced(matrix).to(x.dtype)).movedim(-1, axis)
    return x


def _for_all_axes(settings: Sequence[Any], axes: Sequence[int], shape: Any) -> tuple[Any, ...]:
    """The region, the scales and the sizes leave the axes that they do not name as they are."""
    rank = len(shape)
    kept = ([[0] * rank, [1] * rank], [[1] * rank], [list(map(int, shape))])
    filled = []
    for given, default in zip(settings, kept, strict=False):
        if given is not None and given.size:
            whole = np.array(default, given.dtype)
            whole[:, axes] = given.reshape(len(whole), -1)
            given = whole.reshape(-1)
        filled.append(given)
    return tuple(filled)


def _keeps(axis: int, x: Tensor, settings: Sequence[Array | None]) -> bool:
    """The last setting that is given holds the sizes or the scales. One before may be a region."""
    *regions, last = (each for each in settings if each is not None and each.size)
    is_whole = all(each[axis :: x.dim()].tolist() == [0, 1] for each in regions)
    return is_whole and bool(last[axis] == (1 if last.dtype.kind == "f" else x.shape[axis]))


def _resized_identity(
    node: Node, size: int, axis: int, rank: int, settings: Sequence[Array | None]
) -> Array:
    """The identity has the shape [1, size, size, 1], which ONNX Runtime takes in every mode."""

    def for_the_identity(setting: Array | None) -> Array | None:
        if setting is None or not setting.size:
            return setting
        if setting.size == 2 * rank:
            start, end = setting[axis::rank]
            return np.array([0, 0, start, 0, 1, 1, end, 1], setting.dtype)
        kept = 1 if setting.dtype.kind == "f" else size
        return np.array([1, kept, setting[axis], 1], setting.dtype)

    identity = np.eye(size, dtype=np.float32).reshape(1, size, size, 1)
    with untraced():
        return node.run([identity, *map(for_the_identity, settings)])[0, :, :, 0]
