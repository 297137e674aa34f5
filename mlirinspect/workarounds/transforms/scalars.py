"""Numbers that are read from tensors, as by `x.item()`, and the arithmetic on them."""

import math
import operator
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram

from mlirinspect.workarounds.applying import edited, replace_node
from mlirinspect.workarounds.rewrites.any_op import without_assertion
from mlirinspect.workarounds.rewrites.common import Rule, name_of, require
from mlirinspect.workarounds.transforms.registry import Transform


def reads_a_number(node: fx.Node) -> bool:
    return name_of(node.target) in ("_local_scalar_dense", "item")


@Transform("a number read from a tensor", reads_a_number)
def scalars_as_tensors(program: ExportedProgram) -> ExportedProgram:
    """A tensor without dimensions, in each op that uses the number."""
    return edited(program, keep_scalars_in_tensors)


def keep_scalars_in_tensors(module: fx.GraphModule) -> None:
    scalars: set[fx.Node] = set()
    for node in list(module.graph.nodes):
        is_source = reads_a_number(node)
        if is_source or (node.op == "call_function" and scalars.intersection(node.all_input_nodes)):
            is_scalar = not isinstance(node.meta.get("val"), Tensor | list | tuple)
            is_returned = any(each.op == "output" for each in node.users)
            require(not (is_scalar and is_returned), "results that are tensors")
            rule = Rule(as_python_would if is_scalar else with_numbers_in_tensors, "op")
            rule = Rule(unwrapped) if is_source else rule
            _, results = replace_node(node, rule if node.users else Rule(without_assertion))
            scalars.update(results if is_scalar else ())
    module.graph.eliminate_dead_code()


def python_dtype(number: Any) -> torch.dtype:
    """Python computes in 64 bits."""
    if isinstance(number, bool | torch.SymBool):
        return torch.bool
    return torch.float64 if isinstance(number, float | torch.SymFloat) else torch.int64


def unwrapped(x: Tensor) -> Tensor:
    wide = torch.float64 if x.is_floating_point() else torch.int64
    return x.reshape(()).to(x.dtype if x.dtype == torch.bool else wide)


def as_python_would(op: Any, *numbers: Any) -> Tensor:
    """Do Python's arithmetic on numbers of which some are in tensors."""
    first, *rest = (
        x if isinstance(x, Tensor) else torch.full((), x, dtype=python_dtype(x)) for x in numbers
    )
    if op in (operator.truediv, torch.sym_float):
        first = first.double()
    if op in (math.floor, math.ceil, math.trunc):
        return getattr(first, op.__name__)().long()
    on_tensors = {
        torch.sym_float: torch.clone,
        torch.sym_ite: torch.where,
        torch.sym_max: torch.maximum,
        torch.sym_min: torch.minimum,
        torch.sym_not: torch.logical_not,
    }
    return on_tensors.get(op, op)(first, *rest)


def with_numbers_in_tensors(op: Any, *args: Any, **kwargs: Any) -> Any:
    if op is torch.ops.aten.full.default:
        return args[1].to(kwargs.get("dtype") or torch.float32).expand(args[0])
    if op is torch.ops.aten.full_like.default:
        return args[1].to(kwargs.get("dtype") or args[0].dtype).expand(args[0].shape)
    if op is torch.ops.aten.scalar_tensor.default:
        return args[0].to(kwargs.get("dtype") or torch.float32)
    return getattr(op, "overloadpacket", op)(*args, **kwargs)
