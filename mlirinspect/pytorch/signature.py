"""Gives the import of a graph that was traced from IR the signature that the IR had.

A trace knows better than the IR which sizes are fixed, takes a number as a tensor of one element,
and takes each elided weight as a last argument. The callers of the function should see none of it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch_mlir import ir

from mlirinspect.ir.tensors import tensor_type
from mlirinspect.records.options import ImportOptions


@dataclass(frozen=True)
class AsInIr(ImportOptions):
    """Import options that restore the original IR's signature. Types and attributes are text."""

    traced: tuple[str, ...] = ()
    """These are the types of the trace's arguments. With others, it was made static on purpose."""
    arguments: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    """If there are none, the results keep the types that they were traced with."""
    elided: tuple[str, ...] = ()
    """These constants without data take the place of the last arguments."""


def signature_keeper(options: ImportOptions, context: ir.Context) -> Callable[[ir.Module], None]:
    """Ask before the import, so that no weight of it takes the name of one that is elided."""
    if not isinstance(options, AsInIr):
        return lambda _: None
    elided = [ir.Attribute.parse(each, context) for each in options.elided]
    return partial(_restore, options=options, elided=elided)


def _restore(module: ir.Module, options: AsInIr, elided: Sequence[ir.Attribute]) -> None:
    for function in module.body.operations:
        if "sym_visibility" not in function.attributes:
            _restore_function(function, options, elided)


def _restore_function(function: Any, options: AsInIr, elided: Sequence[ir.Attribute]) -> None:
    block = function.regions[0].blocks[0]
    *_, exit_ = block.operations
    with function.context, ir.Location.unknown():
        for constant in reversed(elided):
            last = block.arguments[len(block.arguments) - 1]
            with ir.InsertionPoint.at_block_begin(block):
                literal = ir.Operation.create(
                    "torch.vtensor.literal", [last.type], attributes={"value": constant}
                )
            last.replace_all_uses_with(literal.result)
            block.erase_argument(last.arg_number)
        own = list(block.arguments)[: len(options.traced)]
        if tuple(str(each.type) for each in own) == options.traced:
            for argument, declared in zip(own, options.arguments, strict=True):
                _take_as(argument, declared, block)
            for place, declared in enumerate(options.results[: len(exit_.operands)]):
                with ir.InsertionPoint(exit_):
                    exit_.operands[place] = _cast(exit_.operands[place], declared)
        types = ([each.type for each in values] for values in (block.arguments, exit_.operands))
        function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*types))


def _take_as(argument: Any, declared: str, block: ir.Block) -> None:
    traced = str(argument.type)
    if traced == declared or (tensor_type(declared) and not _can_cast(declared, traced)):
        return
    name = "tensor_static_info_cast" if tensor_type(declared) else "prim.NumToTensor.Scalar"
    with ir.InsertionPoint.at_block_begin(block):
        made = ir.Operation.create(f"torch.{name}", [argument.type], [argument])
    argument.replace_all_uses_except(made.result, made)
    argument.set_type(ir.Type.parse(declared))


def _cast(value: Any, declared: str) -> Any:
    if str(value.type) == declared or not _can_cast(str(value.type), declared):
        return value
    types = [ir.Type.parse(declared)]
    return ir.Operation.create("torch.tensor_static_info_cast", types, [value]).result


def _can_cast(one: str, other: str) -> bool:
    """Tell whether two tensor types differ only in which of their sizes are known."""
    a, b = tensor_type(one), tensor_type(other)
    if not (a and b and a.with_shape(()) == b.with_shape(()) and len(a.shape) == len(b.shape)):
        return False
    return all(m == n or None in (m, n) for m, n in zip(a.shape, b.shape, strict=True))
