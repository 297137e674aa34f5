"""RNN, GRU and LSTM. The conversion ignores the lengths of their sequences."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mlirinspect.workarounds.rewrites.common import require
from mlirinspect.workarounds.translation.from_onnx.nodes.registry import Node, own_node
from mlirinspect.workarounds.translation.known import as_traced


@own_node("RNN GRU LSTM")
def unrolled(node: Node, *operands: Any) -> tuple[Tensor, ...]:
    """One step after another, in which a sequence that has ended keeps its state."""
    x, w, r, bias, lengths, *first, peepholes = as_traced([*operands, *[None] * 8][:8])
    is_plain = not any(map(node.get, ("activations", "clip", "input_forget", "layout")))
    require(is_plain and peepholes is None, "the default activations and layout, and no peepholes")
    step = _STEPS[node.proto.op_type]
    zeros = torch.zeros(len(w), x.shape[1], r.shape[-1], dtype=x.dtype)
    first = [zeros if each is None else each for each in first[: 2 if step is _lstm else 1]]
    directions = []
    for way in range(len(w)):
        own_bias = (None, None) if bias is None else bias[way].chunk(2)
        fed = torch.nn.functional.linear(x, w[way], own_bias[0])
        state, outputs = [each[way] for each in first], {}
        is_reversed = way == 1 or node.get("direction") == "reverse"
        for time in range(int(x.shape[0]))[:: -1 if is_reversed else 1]:
            new = step(node, fed[time], r[way], own_bias[1], *state)
            outputs[time] = new[0]
            if lengths is not None:
                goes_on = (lengths > time).unsqueeze(1)
                outputs[time] = torch.where(goes_on, new[0], zeros[0])
                new = [torch.where(goes_on, a, b) for a, b in zip(new, state, strict=True)]
            state = new
        if lengths is not None:
            state = [torch.where((lengths > 0).unsqueeze(1), each, zeros[0]) for each in state]
        directions.append([torch.stack([outputs[each] for each in sorted(outputs)]), *state])
    sequences, *last = zip(*directions, strict=True)
    return torch.stack(sequences, 1), *map(torch.stack, last)


def _rnn(_: Node, fed: Tensor, r: Tensor, bias: Any, hidden: Tensor) -> list[Tensor]:
    return [torch.tanh(fed + torch.nn.functional.linear(hidden, r, bias))]


def _gru(node: Node, fed: Tensor, r: Tensor, bias: Any, hidden: Tensor) -> list[Tensor]:
    biases = [None] * 3 if bias is None else bias.chunk(3)

    def recurring(x: Tensor, gate: int) -> Tensor:
        return torch.nn.functional.linear(x, r.chunk(3)[gate], biases[gate])

    update, reset = (torch.sigmoid(fed.chunk(3, 1)[n] + recurring(hidden, n)) for n in (0, 1))
    is_before = node.get("linear_before_reset")
    kept = reset * recurring(hidden, 2) if is_before else recurring(reset * hidden, 2)
    return [(1 - update) * torch.tanh(fed.chunk(3, 1)[2] + kept) + update * hidden]


def _lstm(_: Node, fed: Tensor, r: Tensor, bias: Any, hidden: Tensor, cell: Tensor) -> list[Tensor]:
    into, out, forget, new = (fed + torch.nn.functional.linear(hidden, r, bias)).chunk(4, 1)
    cell = torch.sigmoid(forget) * cell + torch.sigmoid(into) * torch.tanh(new)
    return [torch.sigmoid(out) * torch.tanh(cell), cell]


_STEPS: dict[str, Callable[..., list[Tensor]]] = {"RNN": _rnn, "GRU": _gru, "LSTM": _lstm}
