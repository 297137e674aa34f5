"""Where each node of an exported graph came from, and how that reaches the ops made of it."""

import contextlib
import re
import traceback
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx.traceback import annotate, preserve_node_meta
from torch_mlir import ir

from mlirinspect.importing.provenance import PythonPlace, users_first
from mlirinspect.pytorch.internals import (
    STACK_FILTER,
    OpOverload,
    WrapWithAutocast,
    WrapWithSetGradEnabled,
)
from mlirinspect.records.origin import Origin
from mlirinspect.toolchain.bindings.modules import walk

_TORCH = torch.__path__[0]
_INSERTED = "_empty_nn_module_stack_from_metadata_hook"
_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_OVERLOAD = re.compile(r"\w+\.\w*[^\W_]\.\w+")
"""This matches `aten.linear.default`, but no in-place op: to replace that is no decomposition."""
_DYNAMOS_ROOT = re.compile(r"^L\['\w+'\]\.?")
_MARK = "node:"
_ORIGIN = "mlirinspect_origin"


def located_node(node: Any) -> Any:
    """A node that torch inserted, such as `sym_size`, has the place of its first user."""
    while module_path_of(node) == _INSERTED and node.users:
        node = min(node.users)
    return node


def frames_in(stack_trace: str | None) -> tuple[tuple[str, int], ...]:
    """List the model's own files and lines, innermost first."""
    frames = reversed(_FRAME.findall(stack_trace or ""))
    return tuple(users_first((file, int(line)) for file, line in frames))


def whole_stack_of(node: Any) -> str | None:
    stack: str | None = node.meta.get("stack_trace")
    return stack.whole if isinstance(stack, _StockStack) else stack


def module_path_of(node: Any) -> str | None:
    stack = node.meta.get("nn_module_stack")
    return _DYNAMOS_ROOT.sub("", str(list(stack.values())[-1][0])) if stack else None


def decompositions_of(node: Any) -> tuple[str, ...]:
    """List the ops whose decompositions made this node, from the one that the model called.

    torch keeps two of them: the node that it traced again, and the op that it then dispatched.
    For the `mm` of a linear layer these are `aten.linear.default` and `aten.addmm.default`.
    """
    if node.meta.get("is_functional_regenerated"):
        return ()
    traced = [source.target for source in node.meta.get("from_node") or ()]
    names = dict.fromkeys(map(str, [*traced[:1], node.meta.get("original_aten")]))
    is_op = isinstance(node.target, OpOverload)
    return tuple(n for n in names if is_op and n != str(node.target) and _OVERLOAD.fullmatch(n))


def place_of(node: Any) -> PythonPlace:
    located = located_node(node)
    if known := located.meta.get("custom", {}).get(_ORIGIN):
        frames, module, source = known
        return PythonPlace(tuple(map(tuple, frames)), module, source=source)
    frames = frames_in(whole_stack_of(located))
    return PythonPlace(frames, module_path_of(located), decompositions_of(node))


@contextlib.contextmanager
def coming_from(origin: Origin | None) -> Iterator[None]:
    """Give the nodes that are traced in this block the place of an op of IR."""
    known: list[Any] = [[], None, ""]
    if origin and origin.file:
        frames = [[origin.file, origin.line], *([each.file, each.line] for each in origin.callers)]
        known = [frames, origin.module, origin.source]
    with preserve_node_meta(), annotate({_ORIGIN: known}):
        yield


class Marks:
    """Marks carry places through the importer, which gives a node's location to all of its ops."""

    def __init__(self) -> None:
        self._places: list[PythonPlace] = []

    def put(self, place: PythonPlace, location: ir.Location) -> ir.Location:
        self._places.append(place)
        return ir.Location.name(f"{_MARK}{len(self._places) - 1}", location, location.context)

    def take(self, module: ir.Module) -> list[PythonPlace | None]:
        """List the places of the ops in the text's order, and give them their locations back."""
        places: list[PythonPlace | None] = []
        for op in walk(module):
            marked = op.location
            if not (isinstance(marked, ir.NameLoc) and marked.name_str.startswith(_MARK)):
                places.append(None)
                continue
            op.location = marked.child_loc
            for block in (block for region in op.regions for block in region.blocks):
                for argument in block.arguments:
                    if argument.location == marked:
                        argument.set_location(marked.child_loc)
            places.append(self._places[int(marked.name_str.removeprefix(_MARK))])
        return places


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    stock = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, stock)


def models_frames(stack: traceback.StackSummary) -> traceback.StackSummary:
    """Keep the frames from the outermost `forward` inwards, without torch's machinery."""
    names = [frame.name for frame in stack]
    return traceback.StackSummary.from_list(
        [
            frame
            for frame in (stack[names.index("forward") :] if "forward" in names else [])
            if not frame.filename.startswith("<")
            and (frame.name == "forward" or not frame.filename.startswith(_TORCH))
        ]
    )


def whole_stacks() -> contextlib.AbstractContextManager[None]:
    """torch keeps only frames named `forward`, which blames a helper's ops on its caller."""
    tracer = torch.fx.proxy.TracerBase
    stock = getattr(tracer, STACK_FILTER)
    return replaced(
        tracer,
        STACK_FILTER,
        lambda self, stack: models_frames(stack) or stock(self, stack),
    )


class _StockStack(str):
    """A node's stack as torch keeps it, which carries the whole one along."""

    whole: str


@contextlib.contextmanager
def whole_stacks_unseen() -> Iterator[None]:
    """Keep whole stacks where only `whole_stack_of` sees them, so stock's locations stay."""
    tracer, node_class = torch.fx.proxy.TracerBase, torch.fx.Node
    stock, stack_trace = getattr(tracer, STACK_FILTER), node_class.stack_trace
    pending: list[str] = []

    def filtering(self: Any, stack: traceback.StackSummary) -> Any:
        kept, whole = stock(self, stack), models_frames(stack)
        pending[:] = ["".join(whole.format()).strip()] if kept and whole else []
        return kept

    def setting(node: Any, text: str | None) -> None:
        if pending and text:
            text = _StockStack(text)
            text.whole = pending.pop()
        stack_trace.fset(node, text)

    with (
        replaced(tracer, STACK_FILTER, filtering),
        replaced(node_class, "stack_trace", stack_trace.setter(setting)),
    ):
        yield


@contextlib.contextmanager
def lines_inside_blocks() -> Iterator[None]:
    """Keep the lines and layers of the ops under `no_grad` or `autocast` through decompositions.

    Export makes a graph of its own of such a block. Decomposing interprets the outer graph, which
    hands each node's stack on, but calls the inner one as generated code, which does not.
    """

    def interpreting(call: Any) -> Any:
        def __call__(*args: Any, **kwargs: Any) -> Any:
            return call(*map(_interpreted, args), **kwargs)

        return __call__

    with contextlib.ExitStack() as stack:
        for block in (WrapWithSetGradEnabled, WrapWithAutocast):
            stack.enter_context(replaced(block, "__call__", interpreting(block.__call__)))
        yield


def _interpreted(argument: Any) -> Any:
    is_graph = isinstance(argument, torch.fx.GraphModule)
    return torch.fx.Interpreter(argument).run if is_graph else argument
