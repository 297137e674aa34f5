"""Applies rewrites to an exported program. `workarounds.py` gets a copy of what it uses here."""

import contextlib
import copy
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, TensorArgument
from torch.fx.experimental.proxy_tensor import make_fx
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from mlirinspect.workarounds.rewrites.common import (
    Matched,
    Rule,
    declaration_of,
    name_of,
    require,
    tensors_in,
)

# What to do with a call. The first choice that takes it wins, and None leaves it as it is.
Choices = Sequence[Rule | None]
Table = Mapping[str, Mapping[str, Choices]]
NEEDS_STATIC = "it needs static sizes"


def describe(node: fx.Node) -> tuple[str, str, str]:
    """Describe a call ever less closely: "(int64[2, 8], 1)", "(int64, 1)" and "int64 -> int64"."""

    def text(value: Any, shapes: bool = False) -> str:
        value = value.meta.get("val") if isinstance(value, fx.Node) else value
        if isinstance(value, list | tuple):
            return f"[{', '.join(text(each, shapes) for each in value)}]"
        if isinstance(value, Tensor):
            return text(value.dtype) + (text(value.shape) if shapes else "")
        return "?" if isinstance(value, torch.SymInt) else str(value).removeprefix("torch.")

    def arguments(shapes: bool) -> str:
        named = (f"{name}={text(value, shapes)}" for name, value in node.kwargs.items())
        used = sorted(each.args[1] for each in results_of(node) if each is not node)
        return f"({', '.join([*(text(each, shapes) for each in node.args), *named])}){used or ''}"

    def dtypes(nodes: list[fx.Node]) -> str:
        return " ".join(dict.fromkeys(map(text, tensors_in([n.meta.get("val") for n in nodes]))))

    return arguments(True), arguments(False), f"{dtypes(node.all_input_nodes)} -> {dtypes([node])}"


def choices_in(table: Table, proved: Collection[str], node: fx.Node) -> Choices:
    """Look up the closest description of the call. One that has none was never proved."""
    if (entries := table.get(op := str(node.target))) is None:
        # With other arguments a rewrite may take another path, which was never compiled.
        is_new = node.meta.get("is_from_rule") and computes(node.target) and op not in proved
        return [] if is_new else [None]
    return next((entries[each] for each in describe(node) if each in entries), [])


def computes(op: Any) -> bool:
    """Tell arithmetic from the ops that only move elements, which come and go with the shapes."""
    is_arithmetic = {torch.Tag.pointwise, torch.Tag.reduction}.intersection(getattr(op, "tags", ()))
    return bool(is_arithmetic) and name_of(op) != "clone"


def why_declined(error: Exception) -> str:
    if "guards are frozen" in str(error):
        return NEEDS_STATIC
    # PyTorch's C++ errors name the files of its own build.
    first_line = str(error).strip().partition("\n")[0] or type(error).__name__
    return re.sub(r' ?(\bat )?"?(/[\w.+-]+){2,}"?(:\d+)*', "", first_line)


def cannot_vouch(what: str, error: Exception | None) -> RuntimeError:
    why = why_declined(error).rstrip(".") if error else "no such call was proved"
    advice = "Run `mlirinspect fix` again, on the model as it is now."
    return RuntimeError(f"workarounds.py cannot vouch for {what}: {why}. {advice}")


def transformed(program: ExportedProgram, transform: Callable[..., Any]) -> ExportedProgram:
    try:
        return transform(program)
    except Exception as error:
        raise cannot_vouch(transform.__name__, error) from error


def apply_rules(
    module: fx.GraphModule,
    choose: Callable[[fx.Node], Choices],
    trace: Any = None,
    log: Callable[[fx.Node, Any, Rule | None], None] | None = None,
) -> None:
    """Rewrite each call as chosen, and likewise the calls that this brings in."""

    def visit(node: fx.Node, applied: tuple[Any, ...]) -> None:
        op, choices, error = str(node.target), choose(node), None
        descriptions = describe(node) if log else None
        for rule in choices:
            # A rewrite may keep its op, which then needs nothing more.
            rule = None if (op, rule) in applied else rule
            try:
                added = replace_node(node, rule, trace)[0] if rule else []
            except Exception as declined:
                error = error or declined
                continue
            if log:
                log(node, descriptions, rule)
            for each in added:
                each.meta["is_from_rule"] = True
                visit(each, (*applied, (op, rule)))
            return
        raise cannot_vouch(op + describe(node)[0], error)

    for node in list(module.graph.nodes):
        visit(node, ())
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
    with without_choice_of_kernel() as stack:
        for fake in tensors_in([values, node.meta.get("val")])[:1]:
            mode = stack.enter_context(fake.fake_mode)
            mode.allow_non_fake_inputs = True
            if mode.shape_env:
                # A rewrite that asks for a dynamic size would be right for that size alone.
                stack.enter_context(mode.shape_env.error_on_new_guards())
        traced = make_fx(call, get_decomposition_table())(*values)
        if any(map(is_in_place, traced.graph.nodes)):
            traced = make_fx(torch.func.functionalize(traced), get_decomposition_table())(*values)
    traced.graph.eliminate_dead_code()
    return traced


def without_choice_of_kernel() -> contextlib.ExitStack:
    """Do as an export does: choosing a convolution's kernel would fix a dynamic batch size."""
    stack = contextlib.ExitStack()
    stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
    stack.enter_context(torch.backends.nnpack.flags(enabled=False))
    return stack


def is_in_place(node: fx.Node) -> bool:
    # Asking whether it is pure is quicker, and works for the few ops that have no Python signature.
    return bool(
        name_of(node.target)
        and node.is_impure(impure_random=False)
        and declaration_of(node.target).is_mutable
    )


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
    constants = {**program.constants, **lift_constants(module, signature.input_specs)}
    module.recompile()
    return ExportedProgram(
        module,
        module.graph,
        signature,
        program.state_dict,
        copy.deepcopy(program.range_constraints),
        copy.deepcopy(program.module_call_graph),
        program.example_inputs,
        constants,
        verifiers=program.verifiers,
    )


def lift_constants(module: fx.GraphModule, specs: list[InputSpec]) -> dict[str, Tensor]:
    """A program takes its tensors as arguments, so those that rewrites brought in become some."""
    graph, lifted = module.graph, {}
    for node in graph.find_nodes(op="get_attr"):
        if isinstance(value := operator.attrgetter(node.target)(module), Tensor):
            place = sum(each.kind is not InputKind.USER_INPUT for each in specs)
            with graph.inserting_before(list(graph.nodes)[place]):
                argument = graph.placeholder("literal")
            argument.target, argument.meta["val"] = argument.name, node.meta["val"]
            name = TensorArgument(argument.name)
            specs.insert(place, InputSpec(InputKind.CONSTANT_TENSOR, name, argument.name))
            lifted[argument.name] = value
            node.replace_all_uses_with(argument)
            graph.erase_node(node)
    return lifted
