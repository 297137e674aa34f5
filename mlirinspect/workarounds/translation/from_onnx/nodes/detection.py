"""NonMaxSuppression without a loop, for a known number of boxes and a bound on what it keeps.

Each step takes the best box that is left, in every batch and class at once, and rules out those
that overlap it. After as many steps as the bound, the picks of the steps that still found a box
are moved to the front. If two classes found 1 and 2 boxes in 3 steps, those are 0, 3 and 4.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlirinspect.pytorch.internals import assume
from mlirinspect.workarounds.rewrites.common import require
from mlirinspect.workarounds.translation.from_onnx.nodes.registry import Node, constant, own_node
from mlirinspect.workarounds.translation.known import as_traced

NMS = "NonMaxSuppression"
_MOST_STEPS = 300


@own_node(NMS)
def suppression_in_steps(node: Node, *operands: Any) -> Tensor:
    """A fixed number of steps, each of which picks the best box that is left."""
    rows, count = selected_rows(node, operands)
    assume((size := count.item()) >= 0)
    assume(size <= len(rows))
    return rows[:size]


def selected_rows(node: Node, operands: Sequence[Any], spare: int = 0) -> tuple[Tensor, Tensor]:
    """Return as many rows as the node can give, and how many it does. The rest repeat the last."""
    most = operands[2] if len(operands) > 2 else None
    boxes, scores, _, overlap, threshold = as_traced([*operands, None, None, None][:5])
    require(all(isinstance(each, int) for each in scores.shape), "a fixed number of boxes")
    require(most is not None, "a bound on the boxes that it keeps")
    batches, classes, size = scores.shape
    steps = min(int(constant(most, "max_output_boxes_per_class").item()), size)
    require(0 < steps <= _MOST_STEPS, f"a bound of 1 to {_MOST_STEPS} boxes for each class")
    is_left = torch.ones_like(scores, dtype=torch.bool) if threshold is None else scores > threshold
    corners = _corners(boxes.unsqueeze(1), node.get("center_point_box", 0))
    picks, found = [], []
    for _ in range(steps):
        best = torch.where(is_left, scores, -torch.inf).argmax(-1, keepdim=True)
        is_best = torch.arange(size) == best
        picks.append(best)
        found.append(is_left.any(-1))
        box = torch.where(is_best.unsqueeze(-1), corners, 0.0).sum(-2, keepdim=True)
        is_left = is_left & ~is_best & ~_overlaps(box, corners, 0.0 if overlap is None else overlap)
    groups = as_traced(np.indices((batches, classes, steps))[:2].reshape(2, -1).T)
    rows = torch.cat([groups, torch.cat(picks, -1).reshape(-1, 1)], 1)
    counts = torch.stack(found, -1).reshape(batches * classes, steps).to(torch.int64).sum(-1)
    return rows.index_select(0, _places_in_use(counts, steps, spare)), counts.sum().reshape(1)


def _corners(boxes: Tensor, is_centred: int) -> Tensor:
    """Put each box as its two lower bounds and its two upper ones."""
    a, b = boxes[..., :2], boxes[..., 2:]
    bounds = [a - b / 2, a + b / 2] if is_centred else [torch.minimum(a, b), torch.maximum(a, b)]
    return torch.cat(bounds, -1)


def _overlaps(box: Tensor, others: Tensor, most: Any) -> Tensor:
    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low).clamp(min=0)
        return sides[..., 0] * sides[..., 1]

    (low, high), (lows, highs) = ((each[..., :2], each[..., 2:]) for each in (box, others))
    shared = area(torch.maximum(low, lows), torch.minimum(high, highs))
    # A backend may divide by way of a reciprocal, which would get an exact tie wrong.
    return shared > most * (area(low, high) + area(lows, highs) - shared)


def _places_in_use(counts: Tensor, steps: int, spare: int) -> Tensor:
    """Each row skips the unused places of the groups that end before it."""
    groups = len(counts)
    ends = (as_traced(np.tri(groups, dtype=np.int64)) * counts).sum(-1)
    row = torch.minimum(torch.arange(groups * steps + spare), ends[-1:] - 1)
    skipped = ((row.unsqueeze(1) >= ends).to(torch.int64) * (steps - counts)).sum(-1)
    return (row + skipped).clamp(min=0)
