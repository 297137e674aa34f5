"""One call of a module or of an exported program, with the state that it leaves."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from mlirinspect.pytorch.internals import buffer_slots, pytree

Mode = AbstractContextManager[object]
"""A mode is entered while the model itself runs."""

STATE_KINDS = {
    OutputKind.USER_INPUT_MUTATION: "input",
    OutputKind.BUFFER_MUTATION: "buffer",
    OutputKind.PARAMETER_MUTATION: "parameter",
}
_GRADIENTS = (OutputKind.GRADIENT_TO_PARAMETER, OutputKind.GRADIENT_TO_USER_INPUT)


@dataclass(frozen=True)
class EagerCall:
    outputs: dict[str, Any]
    inputs: Sequence[Any]
    """The inputs are flat, and are as the call left them."""
    attributes: dict[str, Any]
    """The buffers and parameters that the call wrote to or that were asked for are kept by path."""


def call_module(
    module: Any, inputs: Sequence[Any], structure: Any, wanted: Collection[str], mode: Mode
) -> EagerCall:
    """The module is left as it was: the compiled model starts from its state as exported."""
    tensors = dict(module.named_buffers()) | {path: attrgetter(path)(module) for path in wanted}
    saved = {path: tensor.clone() for path, tensor in tensors.items()}
    slots = [(buffer_slots(each), dict(buffer_slots(each))) for each in module.modules()]
    args, kwargs = pytree.tree_unflatten(inputs, structure)
    try:
        with mode:
            returned = module(*args, **kwargs)
        # An output may be a buffer, which is about to be restored.
        outputs = pytree.tree_map_only(torch.Tensor, torch.clone, _named(returned))
        after = {path: attrgetter(path)(module) for path in tensors}
        attributes = {
            path: tensor.clone()
            for path, tensor in after.items()
            if path in wanted or not is_same(tensor, saved[path])
        }
        return EagerCall(outputs, inputs, attributes)
    finally:
        for buffers, before in slots:
            buffers.update(before)
        for path, tensor in tensors.items():
            if not is_same(tensor, saved[path]):
                tensor.copy_(saved[path])


def call_program(
    program: Any,
    inputs: Sequence[Any],
    wanted: Collection[str],
    mode: Mode,
) -> EagerCall:
    """Run the graph as it stands. `program.module()` knows neither of edits nor of gradients."""
    specs, stored = program.graph_signature, program.constants | program.state_dict
    users = input_places(specs)
    attributes = {path: stored[path].clone() for path in wanted}
    arguments = [
        inputs[users[spec.arg.name]]
        if spec.kind is InputKind.USER_INPUT
        else attributes.get(spec.target, stored.get(spec.target))
        for spec in specs.input_specs
    ]
    with mode:
        results = torch.fx.Interpreter(program.graph_module).run(
            *arguments, enable_io_processing=False
        )
    inputs, returned, gradients = list(inputs), [], {}
    for spec, result in zip(specs.output_specs, results, strict=True):
        if spec.kind is OutputKind.USER_INPUT_MUTATION:
            inputs[users[spec.target]] = result
        elif spec.kind in STATE_KINDS:
            attributes[spec.target] = result
        elif spec.kind in _GRADIENTS:
            gradients[f"gradient of {spec.target}"] = result
        else:
            returned.append(result)
    structure = program.call_spec.out_spec
    fits = structure and structure.num_leaves == len(returned)
    outputs = _named(pytree.tree_unflatten(returned, structure) if fits else returned)
    return EagerCall(outputs | gradients, inputs, attributes)


def input_places(signature: Any) -> dict[str, int]:
    """Map the name of each of the user's inputs in an exported graph to its position."""
    specs = (each for each in signature.input_specs if each.kind is InputKind.USER_INPUT)
    return {spec.arg.name: place for place, spec in enumerate(specs)}


def is_same(left: Any, right: Any) -> bool:
    """Tell whether two tensors of any layout hold the same values. NaN is the same as NaN."""
    if (left.shape, left.dtype, left.layout) != (right.shape, right.dtype, right.layout):
        return False
    if left.is_meta or right.is_meta:
        return bool(left.is_meta and right.is_meta)
    return all(map(_has_same_values, _dense_parts(left), _dense_parts(right)))


def _dense_parts(tensor: Any) -> tuple[Any, ...]:
    """Few ops take sparse tensors, and the dense form of one may not fit into memory."""
    if tensor.is_quantized:
        return (tensor.dequantize(),)
    if tensor.layout is torch.strided or tensor.is_mkldnn:
        return (tensor.to_dense(),)
    listed = tensor.to_sparse_coo().coalesce()
    return listed.indices(), listed.values()


def _has_same_values(left: Any, right: Any) -> bool:
    if left.shape != right.shape:
        return False
    return bool(torch.equal(left, right) or ((left == right) | left.isnan() & right.isnan()).all())


def _named(returned: Any) -> dict[str, Any]:
    # An export builds the containers anew, which puts a ModelOutput's fields in their usual order.
    paths, _ = pytree.tree_flatten_with_path(pytree.tree_map(lambda leaf: leaf, returned))
    return {f"output{pytree.keystr(path)}": leaf for path, leaf in paths}
