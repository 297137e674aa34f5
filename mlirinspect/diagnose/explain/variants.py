"""Varies a repro one thing at a time, to show what triggers the failure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mlirinspect.diagnose.case import Case, same_failure_ignoring_glue
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.inference import Inference
from mlirinspect.ir import roles
from mlirinspect.ir.functions import arguments, replace_op, returned, retype_tensors, with_signature
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op, Value, new_id
from mlirinspect.ir.tensors import Shape, TensorType, tensor_type
from mlirinspect.records.blocker import Variant
from mlirinspect.records.pipeline import Pass

_MOST_OPS = 8
_MOST_CONSTANTS = 8
_STATIC_SIZE = 4
_NEIGHBOURS = {
    "si64": ("si32", "f32"),
    "si32": ("si64", "f32"),
    "si16": ("si32", "f32"),
    "si8": ("si32", "f32"),
    "ui8": ("si8", "si32", "f32"),
    "i1": ("si8", "si64", "f32"),
    "i64": ("i32", "f32"),
    "i32": ("i64", "f32"),
    "i16": ("i32", "f32"),
    "i8": ("i32", "f32"),
    "f32": ("f64", "f16"),
}


@dataclass(frozen=True)
class _Variation:
    aspect: str
    before: str
    after: str
    module: Module


def explain(case: Case, passes: Sequence[Pass], experiments: Experiments) -> tuple[Variant, ...]:
    """Find the valid variants that get through `passes`, and those that fail as the case does."""
    graph = case.graph
    if len(graph.functions) != 1 or case.culprit not in graph.work[:_MOST_OPS]:
        return ()
    changes = [
        *_element_types(graph),
        *_dynamic_sizes(graph),
        *_zero_sizes(graph),
        *_ranks(graph),
        *_constants(graph, case.culprit),
    ]
    variants = []
    control, *retyped = Inference(experiments).retyped(
        [case.module, *(each.module for each in changes)]
    )
    if control and experiments.lowers(control, passes):
        # Inferring the result types is enough, so every variant would lower for that reason.
        before, after = (_result_sizes(each, case.culprit) for each in (case.module, control))
        return (Variant("sizes", f"a result of {before}", after, True),) if before != after else ()
    for change, module in zip(changes, retyped, strict=True):
        outcome = module and experiments.run(module, passes)
        if module and outcome and not outcome.failure and _is_idle(module, passes, experiments):
            # A cast to the type that it already has lowers, but that explains nothing.
            continue
        if outcome and (
            not outcome.failure or same_failure_ignoring_glue(outcome.failure, case.failure)
        ):
            variants.append(
                Variant(change.aspect, change.before, change.after, not outcome.failure)
            )
    return tuple(variants)


def _is_idle(module: Module, passes: Sequence[Pass], experiments: Experiments) -> bool:
    """Tell whether the module, once lowered, only returns its arguments."""
    [function] = Graph(module).functions
    if not {each.type for each in returned(function)} <= {e.type for e in arguments(function)}:
        return False
    lowered = experiments.lower(module, passes)
    functions = Graph(lowered).functions if lowered else []
    return any(returned(each) and {*returned(each)} <= {*arguments(each)} for each in functions)


def _result_sizes(module: Module, culprit: Op) -> str:
    results = (tensor_type(value.type) for value in Graph(module).ops[culprit.id].results)
    return ", ".join(tensor.sizes for tensor in results if tensor)


def _inputs(graph: Graph) -> list[TensorType]:
    """List the distinct tensor types that the work takes from arguments and constants."""
    constants = (op for op in graph.ops.values() if roles.is_constant(op.name))
    values = (*arguments(graph.functions[0]), *(v for op in constants for v in op.results))
    return list(dict.fromkeys(filter(None, (tensor_type(value.type) for value in values))))


def _element_types(graph: Graph) -> Iterator[_Variation]:
    """Vary only the first tensor's element type, since a later tensor may hold indices."""
    for old in [tensor.element for tensor in _inputs(graph)][:1]:
        for new in _NEIGHBOURS.get(old, ("f32",)):
            yield _Variation("element type", old, new, _with_element(graph.module, old, new))


def _with_element(module: Module, old: str, new: str) -> Module:
    return retype_tensors(module, lambda t: replace(t, element=new) if t.element == old else t)


def _dynamic_sizes(graph: Graph) -> Iterator[_Variation]:
    function = graph.functions[0]
    scalars = [value for value in arguments(function) if value.type == "!torch.int"]
    dynamic = next((tensor for tensor in _inputs(graph) if None in tensor.shape), None)
    if scalars:
        yield _Variation(
            "constant", "a size known only at run time", "a constant", _fixed(graph, scalars)
        )
    if dynamic:
        yield _resized(_fixed(graph, scalars), dynamic, None)
    elif not scalars:
        for tensor in [each for each in _inputs(graph) if each.shape][:1]:
            yield _reshaped(graph, "sizes", tensor, (None, *tensor.shape[1:]))


def _zero_sizes(graph: Graph) -> Iterator[_Variation]:
    for tensor in [each for each in _inputs(graph) if 0 in each.shape][:1]:
        yield _resized(graph.module, tensor, 0)


def _ranks(graph: Graph) -> Iterator[_Variation]:
    for tensor in _inputs(graph)[:1]:
        yield _reshaped(graph, "rank", tensor, (2, *tensor.shape))
        if tensor.shape and tensor.shape[0] is not None:
            yield _reshaped(graph, "rank", tensor, tensor.shape[1:])


def _reshaped(graph: Graph, aspect: str, tensor: TensorType, shape: Shape) -> _Variation:
    module = retype_tensors(
        graph.module, lambda t: t.with_shape(shape) if t.shape == tensor.shape else t
    )
    return _Variation(aspect, tensor.sizes, tensor.with_shape(shape).sizes, module)


def _resized(module: Module, example: TensorType, odd_size: int | None) -> _Variation:
    def resize(tensor: TensorType) -> TensorType:
        return tensor.with_shape(tuple(_STATIC_SIZE if n == odd_size else n for n in tensor.shape))

    return _Variation("sizes", example.sizes, resize(example).sizes, retype_tensors(module, resize))


def _fixed(graph: Graph, scalars: Sequence[Value]) -> Module:
    """Turn these integer arguments into constants."""
    if not scalars:
        return graph.module
    function = graph.functions[0]
    block, *later = function.regions[0]
    constants = (
        Op("torch.constant.int", results=(value,), properties=f"value = {_STATIC_SIZE} : i64")
        for value in scalars
    )
    body = replace(block, ops=(*constants, *block.ops))
    kept = [value for value in block.arguments if value not in scalars]
    narrowed = with_signature(replace(function, regions=((body, *later),)), kept)
    return replace_op(graph.module, function, narrowed)


def _constants(graph: Graph, culprit: Op) -> Iterator[_Variation]:
    """Vary each scalar operand by itself, though one constant may serve several."""
    producers = [(index, graph.producer(value)) for index, value in enumerate(culprit.operands)]
    scalars = [(i, op) for i, op in producers if op and op.name.startswith("torch.constant.")]
    for index, constant in scalars[:_MOST_CONSTANTS]:
        old = roles.constant_value(constant) or ""
        for shown, new in _nearby_values(constant.results[0].type, old):
            value = Value(new_id(), constant.results[0].type)
            changed = replace(
                constant,
                id=new_id(),
                results=(value,),
                properties=constant.properties.replace(old, new, 1),
            )
            operands = (*culprit.operands[:index], value, *culprit.operands[index + 1 :])
            module = replace_op(graph.module, culprit, changed, replace(culprit, operands=operands))
            yield _Variation("constant", f"{shown} as operand {index}", _short(new), module)


def _nearby_values(type_: str, old: str) -> list[tuple[str, str]]:
    """Propose no negative value: shape functions accept steps and sizes that PyTorch refuses."""
    if type_ == "!torch.bool":
        values = ["false" if old == "true" else "true"]
    elif type_ == "!torch.int":
        number = int(old)
        values = [
            str(each) for each in ((0, -number) if number < 0 else (2 if number == 1 else 1,))
        ]
    elif type_ == "!torch.float" and not old.startswith("0x"):
        values = [old[1:]] if old.startswith("-") else ["2.0" if float(old) == 1 else "1.0"]
    else:
        values = []
    return [(_short(old), value) for value in values]


def _short(number: str) -> str:
    return repr(float(number)) if "." in number else number
