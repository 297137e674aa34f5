"""Workarounds that change a program as a whole. `workarounds.py` gets a copy of those it uses.

As with a rewrite, the first line of a docstring says what the user's code is replaced with.
"""

import inspect
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.export._remove_effect_tokens_pass import _remove_effect_tokens
from torch.export.graph_signature import ConstantArgument

from mlirinspect.workarounds.applying import edited, is_in_place, replace_node, results_of
from mlirinspect.workarounds.rewrites.any_op import (
    ASSERTIONS,
    decomposed_by_pytorch,
    without_assertion,
)
from mlirinspect.workarounds.rewrites.common import (
    Rule,
    in_common_dtype,
    name_of,
    require,
    tensors_in,
)
from mlirinspect.workarounds.rewrites.complex_numbers import on_pairs, stft_by_frames, unpaired
from mlirinspect.workarounds.rewrites.registry import Function
from mlirinspect.workarounds.rewrites.selections import reduced_under_mask


@dataclass(frozen=True)
class Transform:
    """As a decorator, this declares a transform."""

    replaces: str
    """This names it for users, with `{}` for the arguments among the nodes that it is for."""
    is_for: Callable[[fx.Node], bool] = lambda _: False
    kind: str = "rewrite"
    note: str = ""
    drops_checks: bool = True
    """The assertions that go with it are the model's own, and users must be told."""
    assumes: str = ""
    is_inexact: Callable[[fx.Node], bool] = lambda _: True
    """The assumption is needed only if the program has such a node."""

    def __call__(self, function: Function) -> Function:
        TRANSFORMS[function] = self
        return function


TRANSFORMS: dict[Callable[..., Any], Transform] = {}


def assumptions_of(transform: Any, nodes: Iterable[fx.Node]) -> tuple[str, ...]:
    declared = TRANSFORMS[transform]
    return (declared.assumes,) if declared.assumes and any(map(declared.is_inexact, nodes)) else ()


@Transform("dynamic sizes", kind="interface", assumes="Inputs have the example's sizes.")
def with_static_sizes(program: ExportedProgram) -> ExportedProgram:
    """The example's sizes."""
    return torch.export.export(program.module(check_guards=False), *program.example_inputs)


@Transform(
    "in-place ops and grad-mode blocks",
    lambda node: is_in_place(node) or str(node.target).startswith("wrap_with_"),
)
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


def _weights_in_lists(node: fx.Node) -> list[fx.Node]:
    operands = (*node.args, *node.kwargs.values()) if node.op == "call_function" else ()
    listed = (x for each in operands if isinstance(each, list | tuple) for x in each)
    return [x for x in listed if isinstance(x, fx.Node) and x.meta.get("frozen") is not None]


@Transform("a parameter or buffer in a list of tensors", lambda node: bool(_weights_in_lists(node)))
def listed_weights_as_copies(program: ExportedProgram) -> ExportedProgram:
    """A copy of it, which the importer accepts there and the compiler folds away."""
    return edited(program, _copy_listed_weights)


def _copy_listed_weights(module: fx.GraphModule) -> None:
    """The importer puts each weight in the place of its node, but takes only nodes in a list."""
    for node in list(module.graph.nodes):
        for weight in dict.fromkeys(_weights_in_lists(node)):
            with module.graph.inserting_before(node):
                copy = module.graph.call_function(torch.ops.aten.clone.default, (weight,))
            copy.meta = {**node.meta, "val": weight.meta["val"], "tensor_meta": None}
            node.replace_input_with(weight, copy)


@Transform(
    "torch.cond",
    lambda node: node.target is torch.ops.higher_order.cond,
)
def both_branches(program: ExportedProgram) -> ExportedProgram:
    """Both branches, and a `where` that chooses between their results."""
    return edited(program, _inline_branches)


def _inline_branches(module: fx.GraphModule) -> None:
    graph = module.graph
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.cond):
        condition, *branches, operands = node.args
        require(isinstance(condition.meta["val"], Tensor), "a tensor as the condition")
        results = []
        for branch, is_first in zip(branches, (True, False), strict=True):
            _inline_branches(body := module.get_submodule(branch.target))
            copies = dict(zip(body.graph.find_nodes(op="placeholder"), operands, strict=True))
            with graph.inserting_before(node):
                results.append(graph.graph_copy(body.graph, copies))
            for inner in body.graph.nodes:
                if inner.op == "get_attr":
                    copies[inner].target = f"{branch.target}.{inner.target}"
                elif inner.op == "call_function":
                    _disarm(copies[inner], condition, is_first)
        for user in results_of(node):
            sides = [each[user.args[1]] for each in results]
            require(len({str(each.meta["val"].shape) for each in sides}) == 1, "equal shapes")
            user.replace_all_uses_with(_choice(node, condition, *sides))
        for old in (*node.users, node):
            graph.erase_node(old)
    graph.eliminate_dead_code()
    module.delete_all_unused_submodules()


def _disarm(node: fx.Node, condition: fx.Node, is_first: bool) -> None:
    """While its branch is not taken, an op that can trap gets the divisor 1 or the index 0."""
    name = name_of(node.target)
    if name in ASSERTIONS:
        node.graph.erase_node(node)
        return
    is_python = inspect.isroutine(node.target)
    require(is_python or str(node.target).startswith(("aten.", "prims.")), "only PyTorch's own ops")
    harmless = {"index": 0, "indices": 0, "target": 0}
    if name in ("div", "floor_divide", "fmod", "remainder", "reciprocal"):
        harmless["self" if name == "reciprocal" else "other"] = 1
    parameters = [] if is_python else [each.name for each in node.target._schema.arguments]
    for parameter, given in zip(parameters, node.args, strict=False):
        for operand in given if isinstance(given, list | tuple) else [given]:
            values = tensors_in(operand.meta["val"]) if isinstance(operand, fx.Node) else []
            if parameter in harmless and any(each.dtype != torch.bool for each in values):
                sides = (operand, harmless[parameter])[:: 1 if is_first else -1]
                node.replace_input_with(operand, _choice(node, condition, *sides))


def _choice(before: fx.Node, condition: fx.Node, *sides: Any) -> fx.Node:
    def chosen(condition: Tensor, *sides: Any) -> Tensor:
        return torch.where(condition.reshape(()).bool(), *in_common_dtype(*sides))

    with before.graph.inserting_before(before):
        choice = before.graph.call_function(torch.ops.aten.where.self, (condition, *sides))
        # Only a result that is used is traced.
        user = before.graph.call_function(operator.pos, (choice,))
    like = next(each.meta["val"] for each in sides if isinstance(each, fx.Node))
    choice.meta = {**before.meta, "val": like}
    [result] = replace_node(choice, Rule(chosen))[1]
    before.graph.erase_node(user)
    return result


def _is_loop(node: fx.Node) -> bool:
    return str(node.target) in ("map_impl", "scan")


@Transform("a `map` or `scan`", _is_loop)
def unrolled_loops(program: ExportedProgram) -> ExportedProgram:
    """A copy of its body for each step."""
    return edited(program, _unroll_loops)


def _unroll_loops(module: fx.GraphModule) -> None:
    def unrolled(body: Any, carried: Any, sliced: Any, others: Any) -> list[Tensor]:
        steps = []
        for step in range(len(sliced[0])):
            results = body(*carried, *(each[step] for each in sliced), *others)
            carried = results[: len(carried)]
            steps.append(results[len(carried) :])
        return [*carried, *map(torch.stack, zip(*steps, strict=True))]

    for inner in module.children():
        _unroll_loops(inner)
    for node in list(filter(_is_loop, module.graph.nodes)):
        body, *operands = node.args
        # A map is a scan that carries nothing from step to step.
        carried = [()] * (str(node.target) == "map_impl")
        node.args = (module.get_submodule(body.target), *carried, *operands)
        replace_node(node, Rule(unrolled))
    module.graph.eliminate_dead_code()
    module.delete_all_unused_submodules()
    module.recompile()


def _is_complex(node: fx.Node) -> bool:
    name, values = name_of(node.target), tensors_in(node.meta.get("val"))
    is_fourier = name.startswith(("fft_", "stft")) and "shift" not in name
    return is_fourier or any(each.is_complex() for each in values)


def _mixes_parts(node: fx.Node) -> bool:
    """PyTorch's kernels for these skip or rescale terms, which shows when one is not finite."""
    name, operands = name_of(node.target), [getattr(each, "meta", {}) for each in node.args]
    if name == "mul" and _is_complex(node):
        return sum(x.is_complex() for x in tensors_in([each.get("val") for each in operands])) < 2
    return _is_complex(node) and ("ft" in name or name in ("div", "exp", "mm", "bmm", "matmul"))


@Transform(
    "complex numbers",
    _is_complex,
    assumes="The operands of its Fourier transforms and complex arithmetic are finite.",
    is_inexact=_mixes_parts,
)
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


_SELECTIONS = ("index", "masked_select")


def _reduces_a_selection(node: fx.Node) -> bool:
    if str(node.target) not in ("aten.sum.default", "aten.mean.default"):
        return False
    selection = node.args[0]
    if name_of(selection.target) not in _SELECTIONS:
        return False
    return any(n.meta["val"].dtype == torch.bool for n in selection.all_input_nodes[1:])


@Transform("a sum or mean of `x[mask]`", _reduces_a_selection, drops_checks=False)
def masked_reductions(program: ExportedProgram) -> ExportedProgram:
    """A sum of all elements, with zeros where the mask is not set."""
    return edited(program, _reduce_under_masks)


def _reduce_under_masks(module: fx.GraphModule) -> None:
    for node in list(filter(_reduces_a_selection, module.graph.nodes)):
        replace_node(node, Rule(reduced_under_mask, "op", fed_by=(" ".join(_SELECTIONS),)))
    # The export asserts the bounds of a selection's size, which would keep the selection alive.
    module.graph.eliminate_dead_code(lambda n: n.is_impure() and not _only_checks_a_size(n))


def _only_checks_a_size(node: fx.Node) -> bool:
    if name_of(node.target) != "_assert_scalar" or not isinstance(node.args[0], fx.Node):
        return False
    sizes = [each for each in node.args[0].all_input_nodes if name_of(each.target) == "sym_size"]
    selections = (each.args[0] for each in sizes if name_of(each.args[0].target) in _SELECTIONS)
    return any(all(name_of(n.target) == "sym_size" for n in each.users) for each in selections)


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
