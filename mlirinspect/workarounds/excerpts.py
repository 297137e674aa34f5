"""Parts of an FX graph as graphs of their own, and the values that flow into them."""

import math
import operator
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from mlirinspect.pytorch.internals import OpOverload, has_symbolic_layout, pytree
from mlirinspect.workarounds.applying import (
    Choices,
    apply_rules,
    describe,
    results_of,
    trace_rewrite,
)
from mlirinspect.workarounds.rewrites.common import Rule, tensors_in
from mlirinspect.workarounds.transforms.nodes import as_arguments, is_user_input


class CallKey(NamedTuple):
    """What the nodes that one rule rewrites have in common."""

    op: str
    arguments: str

    @classmethod
    def of(cls, node: fx.Node) -> "CallKey":
        return cls(str(node.target), describe(node)[0])


def work_in(module: fx.GraphModule) -> list[fx.Node]:
    """List the calls of PyTorch ops."""
    return [each for each in module.graph.nodes if isinstance(each.target, OpOverload)]


def distinct_calls(module: fx.GraphModule) -> dict[CallKey, fx.Node]:
    """Map each distinct call to the first node that makes it."""
    calls: dict[CallKey, fx.Node] = {}
    for node in work_in(module):
        calls.setdefault(CallKey.of(node), node)
    return calls


def tensor_sizes(module: fx.GraphModule) -> list[int]:
    """Count the elements of each tensor, with dynamic sizes as in the example."""
    tensors = tensors_in([node.meta.get("val") for node in module.graph.nodes])
    return [math.prod(example_shape(each)) for each in tensors]


def largest_tensor(module: fx.GraphModule) -> int:
    return max(tensor_sizes(module), default=0)


def example_shape(tensor: Tensor) -> list[int]:
    return [size if isinstance(size, int) else size.node.hint or 1 for size in tensor.shape]


def producers(node: fx.Node, depth: int) -> set[fx.Node]:
    """Find the nodes that lead to this one in at most `depth` steps."""
    found: set[fx.Node] = set()
    level = {node}
    while level and (depth := depth - 1) >= 0:
        level = {each for user in level for each in user.all_input_nodes} - found
        found |= level
    return found


def with_ancestors(nodes: Iterable[fx.Node]) -> set[fx.Node]:
    """Find all that leads to these nodes, and the nodes themselves."""
    found, level = set[fx.Node](), set(nodes)
    while level:
        found |= level
        level = {each for user in level for each in user.all_input_nodes} - found
    return found


def is_empty(node: fx.Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, Tensor) and 0 in example_shape(value)


def empty_sources(node: fx.Node) -> set[fx.Node]:
    """Find the calls that make the operands without elements, and those that lead to them."""
    made = {each for each in node.all_input_nodes if each.op == "call_function" and is_empty(each)}
    return made.union(*map(empty_sources, made))


def is_constant(node: fx.Node) -> bool:
    inputs = (each for each in with_ancestors(node.all_input_nodes) if each.op == "placeholder")
    return all(_literal(each) is not None for each in inputs)


class Excerpt:
    """An excerpt is some nodes of a graph. What they take from the rest are its arguments."""

    def __init__(self, nodes: Collection[fx.Node], results: Sequence[fx.Node] | None = None):
        """By default the excerpt returns what the rest of the graph uses of the last node."""
        kept = _with_scalars(nodes)
        last = max(each for each in kept if each.target is not operator.getitem)
        results = results_of(last) if results is None else results
        kept = {
            each for each in (*kept, *results) if each.op == "call_function" or _is_literal(each)
        }
        self.inputs = sorted({each for node in kept for each in node.all_input_nodes} - kept)
        """The arguments stand for these nodes of the whole graph."""
        root, graph, copies = torch.nn.Module(), fx.Graph(), {}
        for node in (*self.inputs, *sorted(kept)):
            if node not in kept:
                copies[node] = graph.placeholder(node.name)
            elif node.op == "call_function":
                copies[node] = graph.node_copy(node, copies.__getitem__)
            else:
                root.register_buffer(f"literal_{node.name}", _literal(node).detach())
                copies[node] = graph.get_attr(f"literal_{node.name}")
            copies[node].meta = {"val": node.meta.get("val")}
        graph.output(tuple(copies[each] for each in results))
        self.module = fx.GraphModule(root, graph)

    def is_wired_like(self, other: "Excerpt") -> bool:
        """Tell whether an excerpt of the same call can be run on this one's arguments."""
        shapes = ([str(n.meta["val"]) for n in each.inputs] for each in (self, other))
        return next(shapes) == next(shapes)

    @classmethod
    def up_to(cls, node: fx.Node) -> "Excerpt":
        """Cut out the node and all that comes before it, returning what is still needed then."""
        head = {each for each in node.graph.nodes if each <= node} | set(results_of(node))
        calls = (each for each in sorted(head) if each.op == "call_function")
        needed = [each for each in calls if set(each.users) - head and _is_tensor(each)]
        return cls(head, needed)


def side_by_side(modules: Sequence[fx.GraphModule]) -> fx.GraphModule:
    """Join graphs into one, which takes all their arguments and returns all their results."""
    root, graph, results = torch.nn.Module(), fx.Graph(), list[fx.Node]()
    copies: dict[fx.Node, fx.Node] = {}
    for node in (n for each in modules for n in each.graph.find_nodes(op="placeholder")):
        copies[node] = graph.placeholder(f"operand{len(copies)}")
        copies[node].meta = node.meta
    for module in modules:
        results += graph.graph_copy(module.graph, copies)
        for name, literal in module.named_buffers():
            setattr(root, name, literal)
    graph.output(tuple(results))
    return fx.GraphModule(root, graph)


def apply_to_calls(module: fx.GraphModule, rules: Mapping[CallKey, Rule], log: Any = None) -> None:
    """Rewrite just the calls that have a rule. One that its rule declines stays as it is."""
    ops = {each.op for each in rules}

    def choose(node: fx.Node) -> Choices:
        return [rules.get(CallKey.of(node)) if str(node.target) in ops else None, None]

    apply_rules(module, choose, trace_once, log)


@dataclass(frozen=True)
class _Use:
    """Two uses are equal if a rewrite makes the same graph of their nodes."""

    key: Hashable
    rewrite: Rule
    node: fx.Node = field(compare=False)


def trace_once(node: fx.Node, rewrite: Rule) -> fx.GraphModule:
    """Cache `trace_rewrite`, which is slow: a search asks for the same again and again."""
    inputs = node.all_input_nodes
    values = pytree.tree_leaves([each.meta.get("val") for each in (node, *inputs)])
    is_static = all(
        each is None or (isinstance(each, Tensor) and not has_symbolic_layout(each))
        for each in values
    )
    if not is_static or rewrite.takes == "node" or rewrite.fed_by:
        return trace_rewrite(node, rewrite)
    layouts = tuple((x.fake_mode, x.stride(), x.storage_offset()) for x in tensors_in(values))
    wiring = str(fx.map_arg((node.args, node.kwargs), inputs.index))
    order = tuple(each.args[1] for each in results_of(node) if each is not node)
    return _traced(_Use((CallKey.of(node), layouts, wiring, order), rewrite, node))


@lru_cache(maxsize=512)
def _traced(use: _Use) -> fx.GraphModule:
    return trace_rewrite(use.node, use.rewrite)


forget_traces = _traced.cache_clear


def evaluate(module: fx.GraphModule, inputs: Sequence[Any]) -> list[Any]:
    """Compute the graph's results in eager PyTorch."""
    return list(_run(fx.Interpreter(module), inputs))


def values_at(
    module: fx.GraphModule, inputs: Sequence[Any], wanted: Iterable[fx.Node]
) -> dict[fx.Node, Any]:
    values = {node: node.meta.get("frozen") for node in wanted}

    class Recorder(fx.Interpreter):  # type: ignore[misc]
        def run_node(self, node: fx.Node) -> Any:
            value = super().run_node(node)
            if node in values:
                values[node] = value
            return value

    _run(Recorder(module), inputs)
    return values


def _run(interpreter: fx.Interpreter, inputs: Sequence[Any]) -> Any:
    """Map each argument of the graph that stands for a weight to its value."""
    graph = interpreter.graph
    weights = (each for each in graph.find_nodes(op="placeholder") if not is_user_input(each))
    frozen = {each: each.meta["frozen"] for each in weights}
    with torch.no_grad():
        return interpreter.run(*as_arguments(graph, inputs), initial_env=frozen)


def _with_scalars(nodes: Collection[fx.Node]) -> set[fx.Node]:
    """Only tensors can be arguments, so sizes and lists come with what computes them."""
    kept, waiting = set(), list(nodes)
    while waiting:
        kept.add(node := waiting.pop())
        waiting += [n for n in node.all_input_nodes if not _is_tensor(n) and n not in kept]
    return kept


def _is_tensor(node: fx.Node) -> bool:
    return isinstance(node.meta.get("val"), Tensor) or _is_literal(node)


def _is_literal(node: fx.Node) -> bool:
    return _literal(node) is not None


def _literal(node: fx.Node) -> Any:
    """Return the value of a constant or a weight, unless it was never loaded."""
    value = (
        node.meta.get("frozen")
        if node.op == "placeholder" and not node.meta.get("is_state")
        else None
    )
    if node.op == "get_attr":
        value = getattr(node.graph.owning_module, node.target)
    return value if type(value) in (Tensor, torch.nn.Parameter) else None
