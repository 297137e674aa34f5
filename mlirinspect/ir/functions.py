"""Edits of a function's arguments and results, which keep its type and its callers in step."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mlirinspect.ir import roles
from mlirinspect.ir.lexer import dictionary, entries
from mlirinspect.ir.model import Block, Module, Op, Value, new_id
from mlirinspect.ir.printer import function_type
from mlirinspect.ir.tensors import TensorType, map_tensor_types


def arguments(function: Op) -> tuple[Value, ...]:
    return function.regions[0][0].arguments


def returned(function: Op) -> tuple[Value, ...]:
    exits = (op for op in function.children if is_return(op))
    return next((op.operands for op in exits), ())


def is_return(op: Op) -> bool:
    return op.name.endswith(".return")


def has_plain_type(function: Op) -> bool:
    """A plain function type is `(...) -> ...`, and not a dialect's own, as `llvm.func` has."""
    return (roles.attribute(function, "function_type") or "").startswith("(")


def with_signature(
    function: Op,
    new_arguments: Sequence[Value] | None = None,
    new_results: Sequence[Value] | None = None,
) -> Op:
    """Give the function other arguments or results, and the type that goes with its body."""

    def edit_block(block: Block) -> Block:
        if new_arguments is not None and block is function.regions[0][0]:
            block = replace(block, arguments=tuple(new_arguments))
        if new_results is not None and block.ops and is_return(block.ops[-1]):
            exit_ = replace(block.ops[-1], operands=tuple(new_results))
            block = replace(block, ops=(*block.ops[:-1], exit_))
        return block

    edited = function.map_blocks(edit_block)
    signature = function_type(arguments(edited), returned(edited))

    def edit_dictionary(text: str) -> str:
        items = entries(text)
        if "function_type" not in items:
            return text
        items["function_type"] = signature
        for name, new in (("arg_attrs", new_arguments), ("res_attrs", new_results)):
            if new is not None:
                items.pop(name, None)
        return dictionary(items)

    properties, attributes = map(edit_dictionary, (edited.properties, edited.attributes))
    return replace(edited, properties=properties, attributes=attributes)


def new_function(
    like: Op, inputs: Sequence[Value], ops: Sequence[Op], outputs: Sequence[Value]
) -> Op:
    """Make a public function of the same kind, name and attributes as another."""
    if not has_plain_type(like):
        name = roles.attribute(like, "sym_name")
        like = Op("func.func", properties=f"function_type = () -> (), sym_name = {name}")
    exit_ = Op(f"{like.name.partition('.')[0]}.return")
    body = ((Block(ops=(*ops, exit_)),),)
    function = with_signature(replace(like, regions=body), inputs, outputs)
    items = entries(function.properties)
    items.pop("sym_visibility", None)
    return replace(function, properties=dictionary(items))


def renamed(function: Op, name: str) -> Op:
    def edit(text: str) -> str:
        items = entries(text)
        return dictionary(items | {"sym_name": f'"{name}"'}) if "sym_name" in items else text

    properties, attributes = map(edit, (function.properties, function.attributes))
    return replace(function, properties=properties, attributes=attributes)


def widen(
    module: Module,
    function_id: int,
    more_arguments: Sequence[Value],
    more_results: Sequence[Value],
    _callees: tuple[int, ...] = (),
) -> Module:
    """Add arguments and results to a function. Its callers pass them through."""
    if not (more_arguments or more_results) or function_id in _callees:
        return module
    function = next(op for op in module.walk() if op.id == function_id)
    wider = with_signature(
        function,
        (*arguments(function), *more_arguments),
        (*returned(function), *more_results) if more_results else None,
    )
    module = module.with_symbols(wider if op is function else op for op in module.root.children)
    callee = f"@{roles.symbol_name(function)}"
    for caller in list(module.root.children):
        for call in (op for op in caller.walk() if roles.attribute(op, "callee") == callee):
            inputs = [Value(new_id(), value.type) for value in more_arguments]
            outputs = [Value(new_id(), value.type) for value in more_results]
            wider = replace(
                call, operands=(*call.operands, *inputs), results=(*call.results, *outputs)
            )
            module = replace_op(module, call, wider)
            returnable = outputs if call in caller.regions[0][0].ops else []
            module = widen(module, caller.id, inputs, returnable, (*_callees, function_id))
    return module


def replace_op(module: Module, old: Op, *new: Op) -> Module:
    return module.rewrite(lambda op: new if op.id == old.id else [op])


def retype_values(module: Module, edit: Callable[[Value], Value]) -> Module:
    """Change the types of some values, and those of the functions with them."""
    return module.map_values(edit).rewrite(
        lambda op: [with_signature(op) if roles.is_function(op) and op.regions[0] else op]
    )


def retype_tensors(module: Module, edit: Callable[[TensorType], object]) -> Module:
    """Change tensor types wherever they are written: on values, in constants, in signatures."""
    module = module.map_values(lambda value: Value(value.id, map_tensor_types(value.type, edit)))
    return module.rewrite(
        lambda op: [replace(op, properties=map_tensor_types(op.properties, edit))]
    )


def with_empty_body(function: Op) -> Op:
    """Make a function that only returns arguments, with the same types as this one."""
    results = [Value(new_id(), value.type) for value in returned(function)]
    return new_function(function, (*arguments(function), *results), (), results)
