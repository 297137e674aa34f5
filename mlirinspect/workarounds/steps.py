"""Workarounds that change a program as a whole. `workarounds.py` gets a copy of those it uses."""

from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export._remove_effect_tokens_pass import _remove_effect_tokens
from torch.export.graph_signature import ConstantArgument

from mlirinspect.workarounds.editing import edited, replace_node, results_of, trace_rewrite
from mlirinspect.workarounds.rewrites.common import require, tensors_in
from mlirinspect.workarounds.rewrites.complex_numbers import on_pairs, stft_by_frames
from mlirinspect.workarounds.rewrites.general import decomposed_by_pytorch, without_assertion


def calls_for(step: Any, node: fx.Node) -> bool:
    """Whether the node is one that the step is there for."""
    op, value = str(node.target), node.meta.get("val")
    if step is functional:
        is_mutable = (
            isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
        )
        return is_mutable or op.startswith("wrap_with_")
    if step is both_branches:
        return node.target is torch.ops.higher_order.cond
    if step is complex_as_pairs:
        is_complex = isinstance(value, Tensor) and value.is_complex()
        return is_complex or (op.startswith(("aten.fft_", "aten.stft")) and "shift" not in op)
    if step is without_frozen_arguments:
        return node.op == "placeholder" and isinstance(value, bool | int | float | str)
    if step is scalars_as_tensors:
        return op in ("aten._local_scalar_dense.default", "aten.item.default")
    return step is without_effects and op == "with_effects"


def with_static_sizes(program: ExportedProgram) -> ExportedProgram:
    """The example's sizes."""
    return torch.export.export(program.module(), *program.example_inputs)


def functional(program: ExportedProgram) -> ExportedProgram:
    """Ops that return their results, which an empty decomposition table does not ask for."""
    return program.run_decompositions({})


def without_effects(program: ExportedProgram) -> ExportedProgram:
    """The same calls, without the tokens that keep them in order."""
    return _remove_effect_tokens(edited(program))


def without_frozen_arguments(program: ExportedProgram) -> ExportedProgram:
    """A function without that argument."""
    program = edited(program)
    specs, graph = program.graph_signature.input_specs, program.graph
    for node, spec in list(zip(graph.find_nodes(op="placeholder"), specs, strict=True)):
        if isinstance(spec.arg, ConstantArgument) and not node.users:
            graph.erase_node(node)
            specs.remove(spec)
    return program


def both_branches(program: ExportedProgram) -> ExportedProgram:
    """Both branches, and a `where` that chooses between their results."""
    return edited(program, _inline_branches)


def _inline_branches(module: fx.GraphModule) -> None:
    graph = module.graph
    while conds := graph.find_nodes(op="call_function", target=torch.ops.higher_order.cond):
        node, results = conds[0], []
        condition, *branches, operands = node.args
        require(isinstance(condition.meta["val"], Tensor), "a tensor as the condition")
        with graph.inserting_before(node):
            for branch in branches:
                body = module.get_submodule(branch.target).graph
                copies = dict(zip(body.find_nodes(op="placeholder"), operands, strict=True))
                results.append(graph.graph_copy(body, copies))
                for inner in body.find_nodes(op="get_attr"):
                    copies[inner].target = f"{branch.target}.{inner.target}"
            for user in results_of(node):
                sides = [each[user.args[1]] for each in results]
                require(len({str(each.meta["val"].shape) for each in sides}) == 1, "equal shapes")
                choice = graph.call_function(torch.ops.aten.where.self, (condition, *sides))
                choice.meta = {**node.meta, "val": user.meta["val"]}
                user.replace_all_uses_with(choice)
                replace_node(module, choice, trace_rewrite(choice, _chosen))
        for old in (*node.users, node):
            graph.erase_node(old)
    graph.eliminate_dead_code()
    module.delete_all_unused_submodules()


def _chosen(condition: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return torch.where(condition.reshape(()).bool(), first, second)


def complex_as_pairs(program: ExportedProgram) -> ExportedProgram:
    """Real and imaginary parts, and a matrix product for each Fourier transform."""
    return edited(program, _split_complex_numbers)


def _split_complex_numbers(module: fx.GraphModule) -> None:
    aten, waiting = torch.ops.aten, list(module.graph.nodes)
    inputs = (n for n in waiting if n.op == "placeholder" and n.meta["frozen"] is None)
    ends = [each.meta["val"] for each in (*inputs, *module.graph.output_node().all_input_nodes)]
    require(not any(each.is_complex() for each in tensors_in(ends)), "real inputs and results")
    while waiting:
        node = waiting.pop(0)
        values = tensors_in([each.meta.get("val") for each in (node, *node.all_input_nodes)])
        if str(node.target).startswith(("aten.fft_", "aten.stft.default")):
            rewrite: Any = stft_by_frames if "stft" in str(node.target) else decomposed_by_pytorch
            waiting[:0], _ = replace_node(module, node, trace_rewrite(node, rewrite))
        elif node.op == "call_function" and any(each.is_complex() for each in values):
            if node.target is aten.view_as_complex.default:
                continue
            rewrite = on_pairs if node.users else without_assertion
            for new in replace_node(module, node, trace_rewrite(node, rewrite))[0]:
                if (
                    new.target is aten.view_as_real.default
                    and new.args[0].target is aten.view_as_complex.default
                ):
                    new.replace_all_uses_with(new.args[0].args[0])
    module.graph.eliminate_dead_code()


def scalars_as_tensors(program: ExportedProgram) -> ExportedProgram:
    """A tensor without dimensions, in each op that uses the number."""
    return edited(program, _keep_scalars_in_tensors)


def _keep_scalars_in_tensors(module: fx.GraphModule) -> None:
    def unwrapped(x: Tensor) -> Tensor:
        wide = torch.float64 if x.is_floating_point() else torch.int64
        return x.reshape(()).to(x.dtype if x.dtype == torch.bool else wide)

    def on_tensors(op: Any, *args: Any, **kwargs: Any) -> Any:
        if op is torch.ops.aten.full.default:
            return args[1].to(kwargs.get("dtype") or torch.float32).expand(args[0])
        if op is torch.ops.aten.scalar_tensor.default:
            return args[0].to(kwargs.get("dtype") or torch.float32)
        return getattr(op, "overloadpacket", op)(*args, **kwargs)

    scalars: set[fx.Node] = set()
    for node in list(module.graph.nodes):
        is_source = str(node.target) in ("aten._local_scalar_dense.default", "aten.item.default")
        if is_source or (node.op == "call_function" and scalars.intersection(node.all_input_nodes)):
            is_scalar = not isinstance(node.meta.get("val"), Tensor | list | tuple)
            rewrite = unwrapped if is_source else on_tensors
            traced = trace_rewrite(node, rewrite if node.users else without_assertion)
            results = replace_node(module, node, traced)[1]
            scalars.update(results if is_scalar else ())
    module.graph.eliminate_dead_code()
