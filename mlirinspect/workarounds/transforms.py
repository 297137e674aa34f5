"""Workarounds that change a program as a whole. `workarounds.py` gets a copy of those it uses.

As with a rewrite, the first line of a docstring says what the user's code is replaced with.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export._remove_effect_tokens_pass import _remove_effect_tokens
from torch.export.graph_signature import ConstantArgument

from mlirinspect.workarounds.applying import edited, replace_node, results_of
from mlirinspect.workarounds.rewrites.any_op import decomposed_by_pytorch, without_assertion
from mlirinspect.workarounds.rewrites.common import Rule, name_of, require, tensors_in
from mlirinspect.workarounds.rewrites.complex_numbers import on_pairs, stft_by_frames, unpaired
from mlirinspect.workarounds.rewrites.registry import Function


@dataclass(frozen=True)
class Transform:
    """As a decorator, this declares a transform."""

    replaces: str
    """This names it for users, with `{}` for the arguments among the nodes that it is for."""
    is_for: Callable[[fx.Node], bool] = lambda _: False
    kind: str = "rewrite"
    assumes: str = ""

    def __call__(self, function: Function) -> Function:
        TRANSFORMS[function] = self
        return function


TRANSFORMS: dict[Callable[..., Any], Transform] = {}


@Transform("dynamic sizes", kind="interface", assumes="Inputs have the example's sizes.")
def with_static_sizes(program: ExportedProgram) -> ExportedProgram:
    """The example's sizes."""
    return torch.export.export(program.module(), *program.example_inputs)


def _is_in_place(node: fx.Node) -> bool:
    is_mutable = name_of(node.target) and node.target._schema.is_mutable
    return bool(is_mutable) or str(node.target).startswith("wrap_with_")


@Transform("in-place ops and grad-mode blocks", _is_in_place)
def functional(program: ExportedProgram) -> ExportedProgram:
    """Ops that return their results, which an empty decomposition table does not ask for."""
    return program.run_decompositions({})


@Transform("calls with side effects", lambda node: str(node.target) == "with_effects")
def without_effects(program: ExportedProgram) -> ExportedProgram:
    """The same calls, without the tokens that keep them in order."""
    return _remove_effect_tokens(edited(program))


@Transform(
    "the argument {}",
    lambda node: node.op == "placeholder" and isinstance(node.meta.get("val"), int | float | str),
    assumes="The caller of the compiled function leaves it out; the export had frozen its value.",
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
    "torch.cond",
    lambda node: node.target is torch.ops.higher_order.cond,
    assumes="Each branch can run on any input.",
)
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
                replace_node(choice, Rule(_chosen))
        for old in (*node.users, node):
            graph.erase_node(old)
    graph.eliminate_dead_code()
    module.delete_all_unused_submodules()


def _chosen(condition: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return torch.where(condition.reshape(()).bool(), first, second)


def _is_complex(node: fx.Node) -> bool:
    name, values = name_of(node.target), tensors_in(node.meta.get("val"))
    is_fourier = name.startswith(("fft_", "stft")) and "shift" not in name
    return is_fourier or any(each.is_complex() for each in values)


@Transform("complex numbers", _is_complex)
def complex_as_pairs(program: ExportedProgram) -> ExportedProgram:
    """Real and imaginary parts, and a matrix product for each Fourier transform."""
    return edited(program, _split_complex_numbers)


def _split_complex_numbers(module: fx.GraphModule) -> None:
    waiting = list(module.graph.nodes)
    inputs = (n for n in waiting if n.op == "placeholder" and n.meta["frozen"] is None)
    ends = [each.meta["val"] for each in (*inputs, *module.graph.output_node().all_input_nodes)]
    require(not any(each.is_complex() for each in tensors_in(ends)), "real inputs and results")
    while waiting:
        node = waiting.pop(0)
        values = tensors_in([each.meta.get("val") for each in (node, *node.all_input_nodes)])
        if str(node.target) == "aten.stft.default":
            waiting[:0], _ = replace_node(node, Rule(stft_by_frames))
        elif str(node.target).startswith("aten.fft_"):
            waiting[:0], _ = replace_node(node, Rule(decomposed_by_pytorch, "op"))
        elif node.op == "call_function" and any(each.is_complex() for each in values):
            if name_of(node.target) in ("view_as_complex", "view_as_real"):
                continue
            replace_node(node, Rule(on_pairs, "op") if node.users else Rule(without_assertion))
    for node in list(module.graph.nodes):
        if name_of(node.target) == "view_as_real" and node.args[0].op == "call_function":
            replace_node(node, Rule(unpaired, fed_by=("view_as_complex",)))
    module.graph.eliminate_dead_code()


def _reads_a_number(node: fx.Node) -> bool:
    return name_of(node.target) in ("_local_scalar_dense", "item")


@Transform("a number read from a tensor", _reads_a_number)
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
        is_source = _reads_a_number(node)
        if is_source or (node.op == "call_function" and scalars.intersection(node.all_input_nodes)):
            is_scalar = not isinstance(node.meta.get("val"), Tensor | list | tuple)
            rule = Rule(unwrapped) if is_source else Rule(on_tensors, "op")
            _, results = replace_node(node, rule if node.users else Rule(without_assertion))
            scalars.update(results if is_scalar else ())
    module.graph.eliminate_dead_code()
