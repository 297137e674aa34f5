"""Applies rewrites to an exported program. `workarounds.py` gets a copy of what it uses here."""

import contextlib
import copy
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch._export.passes.lift_constants_pass import ConstantAttrMap, lift_constants_pass
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind, TensorArgument
from torch.fx.experimental.proxy_tensor import make_fx
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from mlirinspect.workarounds.rewrites.common import Matched, Rule, name_of, require, tensors_in

# By op, and by either description of its operands that `describe` gives.
Rules = Mapping[tuple[str, str], Rule]


def describe(node: fx.Node) -> tuple[str, str]:
    """Describe a call by its dtypes, "int64", and by its arguments, "(int64[2, 8], 1)"."""

    def text(value: Any) -> str:
        value = value.meta.get("val") if isinstance(value, fx.Node) else value
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(text, value))}]"
        if isinstance(value, Tensor):
            return text(value.dtype) + text(value.shape)
        return "?" if isinstance(value, torch.SymInt) else str(value).removeprefix("torch.")

    operands = tensors_in([each.meta.get("val") for each in node.all_input_nodes])
    named = (f"{name}={text(value)}" for name, value in node.kwargs.items())
    dtypes = dict.fromkeys(text(each.dtype) for each in operands)
    used = sorted(each.args[1] for each in results_of(node) if each is not node)
    return " ".join(dtypes), f"({', '.join([*map(text, node.args), *named])}){used or ''}"


def apply_rules(module: fx.GraphModule, rules: Rules, trace: Any = None) -> None:
    """Rewrite each call that has a rule, and likewise the calls that this brings in."""
    ops = {op for op, _ in rules}

    def visit(nodes: list[fx.Node], applied: tuple[Any, ...]) -> None:
        for node in (each for each in nodes if str(each.target) in ops):
            general, exact = (rules.get((str(node.target), each)) for each in describe(node))
            step = node.target, exact or general
            if step[1] and step not in applied:
                # A call that the rewrite declines stays as it is.
                with contextlib.suppress(NotImplementedError):
                    added, _ = replace_node(node, step[1], trace)
                    visit(added, (*applied, step))

    visit(list(module.graph.nodes), ())
    module.graph.eliminate_dead_code()


def match(node: fx.Node, rule: Rule) -> tuple[Any, list[fx.Node]]:
    """Return the args and kwargs for the rule's function, and the nodes that they hold."""
    args, inputs = list(node.args), list[fx.Node]()
    for place, ops in enumerate(rule.fed_by):
        maker = args[place]
        require(name_of(maker.target) in ops.split(), f"an operand from {ops}")
        args[place] = Matched(maker.target, maker.args, maker.kwargs)
    fx.map_arg((args, node.kwargs), inputs.append)
    return (args, node.kwargs), list(dict.fromkeys(inputs))


def trace_rewrite(node: fx.Node, rule: Rule) -> fx.GraphModule:
    """Trace the rule, from the inputs of what it matches to the node's results that are used."""
    arguments, inputs = match(node, rule)
    first = {"": [], "op": [node.target], "node": [node]}[rule.takes]

    def call(*values: Any) -> list[Any]:
        args, kwargs = fx.map_arg(arguments, lambda each: values[inputs.index(each)])
        result = rule.function(*first, *args, **kwargs)
        return [
            laid_out_like(each.meta["val"], result if each is node else result[each.args[1]])
            for each in results_of(node)
        ]

    values = [each.meta["val"] for each in inputs]
    mode = detect_fake_mode([values, node.meta.get("val")]) or FakeTensorMode()
    # A rewrite that asks for the value of a dynamic size would be right for that size alone.
    sizes_stay_open = (
        mode.shape_env.error_on_new_guards if mode.shape_env else contextlib.nullcontext
    )
    mode.allow_non_fake_inputs = True
    with mode, sizes_stay_open():
        traced = make_fx(call, get_decomposition_table())(*values)
    traced.graph.eliminate_dead_code()
    return traced


def results_of(node: fx.Node) -> list[fx.Node]:
    """Return the node itself or, if it has several results, the nodes that pick those in use."""
    if isinstance(node.meta.get("val"), list | tuple):
        return [each for each in node.users if each.target is operator.getitem and each.users]
    return [node] if node.users else []


def laid_out_like(old: Any, new: Any) -> Any:
    """Give the new result the strides of the old one, since later views count on them."""
    if not isinstance(old, Tensor) or old.is_complex():
        return new
    require((new.shape, new.dtype) == (old.shape, old.dtype), "to keep the shape and dtype")
    if old.is_contiguous():
        return new.contiguous()
    order = sorted(range(old.dim()), key=old.stride, reverse=True)
    return new.permute(order).contiguous().movedim(tuple(range(old.dim())), order)


def replace_node(node: fx.Node, rule: Rule, trace: Any = None) -> tuple[list[Any], list[Any]]:
    """Put the rule's graph in the node's place. Return the new nodes, and the results."""
    graph, module, results = node.graph, node.graph.owning_module, results_of(node)
    traced, (_, inputs) = (trace or trace_rewrite)(node, rule), match(node, rule)
    copies = dict(zip(traced.graph.find_nodes(op="placeholder"), inputs, strict=True))
    added = []
    with graph.inserting_before(node):
        for each in traced.graph.nodes:
            if each.op in ("call_function", "get_attr"):
                copies[each] = new = graph.node_copy(each, copies.__getitem__)
                new.meta = {**node.meta, "val": each.meta.get("val"), "tensor_meta": None}
                added.append(new)
            if each.op == "get_attr":
                new.target = f"constant{len(vars(module))}"
                setattr(module, new.target, getattr(traced, each.target))
    replacements = [copies[each] for each in traced.graph.output_node().args[0]]
    for old, new in zip(results, replacements, strict=True):
        old.replace_all_uses_with(new)
    for old in (*node.users, node):
        graph.erase_node(old)
    return added, replacements


def edited(program: ExportedProgram, *edits: Callable[[fx.GraphModule], None]) -> ExportedProgram:
    """Copy the program and edit its graph. The weights are shared."""
    module, signature = copy.deepcopy((program.graph_module, program.graph_signature))
    # The copy renames a node that is called like a builtin, as `input` is.
    for node, original in zip(module.graph.nodes, program.graph.nodes, strict=True):
        node.name = original.name
    frozen = {**program.state_dict, **program.constants}
    for node, spec in zip(module.graph.nodes, signature.input_specs, strict=False):
        node.meta["frozen"] = frozen.get(spec.target)
        node.meta["is_state"] = spec.target in signature.buffers_to_mutate.values()
    for edit in edits:
        edit(module)
    results = module.graph.output_node().args[0]
    for spec, result in zip(signature.output_specs, results, strict=True):
        is_tensor = isinstance(result, fx.Node) and isinstance(result.meta.get("val"), Tensor)
        if is_tensor and spec.kind is not OutputKind.TOKEN:
            spec.arg = TensorArgument(result.name)
    constants = lift_constants_pass(module, signature, ConstantAttrMap())
    module.recompile()
    return program._update(module, signature, constants={**program.constants, **constants})
