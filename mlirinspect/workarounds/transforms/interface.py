"""Transforms that change what the compiled function takes or returns.

A new argument is turned back into the old one by the graph's first ops, and an old result into the
new one by its last. Where the ops between work on pairs or on tensors too, those cancel out.
"""

from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, TensorArgument

from mlirinspect.workarounds.applying import edited
from mlirinspect.workarounds.rewrites.common import require, tensors_in
from mlirinspect.workarounds.transforms.complex_numbers import cancel_pairings
from mlirinspect.workarounds.transforms.nodes import as_arguments, call_before, is_user_input
from mlirinspect.workarounds.transforms.registry import Transform
from mlirinspect.workarounds.transforms.scalars import keep_scalars_in_tensors, python_dtype


@Transform("dynamic sizes", kind="interface", assumes="Inputs have the example's sizes.")
def with_static_sizes(program: ExportedProgram) -> ExportedProgram:
    """The example's sizes."""
    return torch.export.export(program.module(check_guards=False), *program.example_inputs)


@Transform(
    "the argument {}",
    lambda node: node.op == "placeholder" and isinstance(node.meta.get("val"), int | float | str),
    note="The caller of the compiled function leaves it out; the export had frozen its value.",
)
def without_frozen_arguments(program: ExportedProgram) -> ExportedProgram:
    """A function without that argument."""
    program = edited(program)
    specs, graph = program.graph_signature.input_specs, program.graph
    for node, spec in list(zip(graph.find_nodes(op="placeholder"), specs, strict=True)):
        if isinstance(spec.arg, ConstantArgument) and not node.users:
            graph.erase_node(node)
            specs.remove(spec)
    return program


@Transform(
    "None among the results",
    lambda node: node.op == "output" and None in node.args[0],
    note="The compiled function returns only the other results, in their order.",
)
def without_none_results(program: ExportedProgram) -> ExportedProgram:
    """Nothing."""
    program = edited(program)
    output, signature = program.graph.output_node(), program.graph_signature
    kept = [x for x in zip(output.args[0], signature.output_specs, strict=True) if x[0] is not None]
    require(kept, "another result")
    results, signature.output_specs[:] = zip(*kept, strict=True)
    output.args = (results,)
    # Only an export gives the description of a flat tuple by a public interface.
    flat = torch.export.export(torch.nn.Identity(), (tuple(range(len(signature.user_outputs))),))
    program.module_call_graph[0].signature.out_spec = flat.call_spec.out_spec
    program.graph_module.recompile()
    return program


def _values_at_interface(node: fx.Node) -> list[Any]:
    """List what the caller passes for this node, or gets from it."""
    if node.op == "output":
        return [each.meta["val"] if isinstance(each, fx.Node) else each for each in node.args[0]]
    return [node.meta["val"]] if is_user_input(node) else []


def _is_complex_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_complex()


@Transform(
    "a complex input or result",
    lambda node: any(map(_is_complex_tensor, _values_at_interface(node))),
    kind="interface",
    needs="interface",
    note="The caller passes `torch.view_as_real(z)`, and reads a result with "
    "`torch.view_as_complex`.",
)
def complex_interface_as_pairs(program: ExportedProgram) -> ExportedProgram:
    """A real tensor, whose last dimension holds the real and the imaginary part."""
    return _with_new_arguments(edited(program, _pair_the_interface, cancel_pairings))


def _pair_the_interface(module: fx.GraphModule) -> None:
    aten, output = torch.ops.aten, module.graph.output_node()
    for result in output.all_input_nodes:
        if _is_complex_tensor(z := result.meta["val"]):
            pair = torch.view_as_real(z.resolve_conj())
            paired = call_before(output, aten.view_as_real.default, result, pair)
            output.replace_input_with(result, paired)
    for node in filter(is_user_input, list(module.graph.nodes)):
        if _is_complex_tensor(z := node.meta["val"]):
            _take_instead(node, torch.view_as_real(z), aten.view_as_complex.default)


def _passes_a_number(node: fx.Node) -> bool:
    """An argument that the export has frozen is no longer used, so it is dropped instead."""
    kinds = (torch.SymInt, torch.SymFloat, torch.SymBool, *(int, float) * (node.op == "output"))
    return any(isinstance(each, kinds) for each in _values_at_interface(node))


@Transform(
    "a Python number among the inputs or results",
    _passes_a_number,
    kind="interface",
    needs="interface",
    note="An int is passed as int64, a float as float64, and a bool as bool.",
)
def scalar_interface_as_tensors(program: ExportedProgram) -> ExportedProgram:
    """A tensor without dimensions."""
    return _with_new_arguments(edited(program, _wrap_the_interface, keep_scalars_in_tensors))


def _wrap_the_interface(module: fx.GraphModule) -> None:
    aten, output = torch.ops.aten, module.graph.output_node()
    mode = tensors_in([each.meta.get("val") for each in module.graph.nodes])[0].fake_mode

    def tensor_for(number: Any) -> Tensor:
        with mode:
            return torch.empty((), dtype=python_dtype(number))

    def wrapped(result: Any, value: Any) -> Any:
        if value is None or isinstance(value, Tensor | str):
            return result
        like = tensor_for(value)
        return call_before(output, aten.scalar_tensor.default, result, like, dtype=like.dtype)

    output.args = (tuple(map(wrapped, output.args[0], _values_at_interface(output))),)
    for node in filter(_passes_a_number, module.graph.find_nodes(op="placeholder")):
        _take_instead(node, tensor_for(node.meta["val"]), aten._local_scalar_dense.default)


def _with_new_arguments(program: ExportedProgram) -> ExportedProgram:
    """Make the signature and the example agree with the graph."""
    for node, spec in zip(program.graph.nodes, program.graph_signature.input_specs, strict=False):
        if is_user_input(node) and isinstance(node.meta["val"], Tensor):
            spec.arg = TensorArgument(node.name)
    if program.example_inputs:
        structure = program.call_spec.in_spec
        leaves = structure.flatten_up_to(program.example_inputs)
        program.example_inputs = structure.unflatten(as_arguments(program.graph, leaves))
    return program


def _take_instead(argument: fx.Node, value: Tensor, back: Any) -> None:
    """Make the argument one like `value`, from which the op `back` computes the old one."""
    first = next(each for each in argument.graph.nodes if each.op != "placeholder")
    old = call_before(first, back, argument, argument.meta["val"])
    argument.replace_all_uses_with(old, lambda user: user is not old)
    argument.meta = {**argument.meta, "val": value, "tensor_meta": None}
