"""Python's branches on a tensor's values, which `torch.export` refuses.

A layer that has such a branch is run once for each path through it, all in one export, and a
`where` chooses among the results. For example, a layer that computes

    y = self.a(x) if x.sum() > 0 else self.b(x)
    return y + 1

is traced as `where(x.sum() > 0, self.a(x) + 1, self.b(x) + 1)`, and what follows it is traced once.
A branch is *settled* if one of its sides cannot be traced, as when that raises an error. Only its
other side is traced.
"""

import contextlib
import functools
import inspect
import linecache
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.fx.traceback import annotate, preserve_node_meta

from mlirinspect.workarounds.applying import edited
from mlirinspect.workarounds.rewrites.any_op import ASSERTIONS
from mlirinspect.workarounds.rewrites.common import name_of, require
from mlirinspect.workarounds.transforms.control_flow import MERGES_PATHS, disarm
from mlirinspect.workarounds.transforms.scalars import python_dtype

MOST_BRANCHES = 4
"""A layer may have this many branches in a row. Each of them doubles what is computed."""
_CONDITION, _PATH = "condition_of_branch", "path_through_branches"


class Decision(NamedTuple):
    branch: str
    number: int
    condition: Tensor
    is_taken: bool


class LayerRun:
    """One run of a layer, along a path that starts with the decisions which it is to repeat."""

    def __init__(self, layer: torch.nn.Module, repeated: Sequence[Decision]) -> None:
        self.layer, self.repeated = layer, repeated
        self.decisions: list[Decision] = []
        self.known: dict[str, bool] = {}
        """A Python number may be tested twice, and must give the same answer."""
        self.annotations = contextlib.ExitStack()


class PathTracer:
    def __init__(
        self, layers: Collection[str], settled: Mapping[str, bool], checks: Collection[str] = ()
    ) -> None:
        """The paths from a branch end with the innermost layer whose class is among `layers`.

        Those of the settled branches that are the model's own `checks` get no assertion.
        """
        self.layers, self.settled, self.checks = layers, settled, checks
        self.runs: list[LayerRun] = []
        self.known: dict[str, bool] = {}
        self.count = 0

    @contextlib.contextmanager
    def tracing(self, model: torch.nn.Module) -> Iterator[None]:
        with contextlib.ExitStack() as patches, preserve_node_meta():
            for kind in (Tensor, torch.SymBool, torch.SymInt, torch.SymFloat):
                test = self._truth_test(kind.__bool__)
                patches.enter_context(mock.patch.object(kind, "__bool__", test))
            for layer in (each for each in model.modules() if type(each).__name__ in self.layers):
                call = functools.partial(self.call, layer, layer.forward)
                forward = functools.update_wrapper(call, layer.forward)
                patches.enter_context(mock.patch.object(layer, "forward", forward))
            yield

    def call(self, layer: torch.nn.Module, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Each branch is first passed by, and then taken in a run that repeats the way to it."""

        def along_each_path(repeated: Sequence[Decision]) -> Any:
            result = self.run(run := LayerRun(layer, repeated), lambda: forward(*args, **kwargs))
            for place in reversed(range(len(repeated), len(run.decisions))):
                *before, last = run.decisions[: place + 1]
                taken = along_each_path([*before, last._replace(is_taken=True)])
                result = result_chosen_by(last.condition, taken, result)
            return result

        return along_each_path(())

    def run(self, run: LayerRun, forward: Callable[[], Any]) -> Any:
        self.runs.append(run)
        try:
            with run.annotations:
                return forward()
        finally:
            self.runs.pop()

    def decide(self, condition: Tensor, frame: FrameType) -> bool:
        if (branch := branch_at(frame)) in self.settled:
            if branch not in self.checks:
                self._assert(branch, condition)
            return self.settled[branch]
        require(self.runs, f"to know the branch in {branch}")
        run = self.runs[-1]
        require(len(run.decisions) < MOST_BRANCHES, f"at most {MOST_BRANCHES} branches in a row")
        if len(run.decisions) < len(run.repeated):
            run.decisions.append(run.repeated[len(run.decisions)])
        else:
            self.count += 1
            with annotate({_CONDITION: self.count}):
                run.decisions.append(Decision(branch, self.count, condition.clone(), False))
        path = [(each.number, each.is_taken) for each in self._path()]
        run.annotations.enter_context(annotate({_PATH: path}))
        return run.decisions[-1].is_taken

    def _assert(self, branch: str, condition: Tensor) -> None:
        """The assertion is computed on every path, and so must hold wherever another is taken."""
        holds = condition if self.settled[branch] else ~condition
        for each in self._path():
            holds = holds | (~each.condition if each.is_taken else each.condition)
        with annotate({_PATH: []}):
            torch.ops.aten._assert_async.msg(holds, claim_for(branch, self.settled[branch]))

    def _path(self) -> list[Decision]:
        return [each for run in self.runs for each in run.decisions]

    def _truth_test(self, stock: Callable[[Any], bool]) -> Callable[[Any], bool]:
        def is_true(value: Any) -> bool:
            here: Any = inspect.currentframe()
            caller = here.f_back
            # PyTorch tests symbols too, and has its own answers where they are unknown.
            if str(caller.f_globals.get("__name__")).partition(".")[0] == "torch":
                return stock(value)
            if isinstance(value, Tensor):
                # The export knows the value of a real tensor, and of a fake one that is a constant.
                is_known = getattr(value, "constant", value) is not None or value.numel() != 1
                return stock(value) if is_known else self.decide(value.reshape(()).bool(), caller)
            with contextlib.suppress(GuardOnDataDependentSymNode):
                return stock(value)
            return self._decide_by_number(value, caller)

        return is_true

    def _decide_by_number(self, number: Any, frame: FrameType) -> bool:
        scopes = [self.known, *(run.known for run in self.runs)]
        if known := [each[str(number)] for each in scopes if str(number) in each]:
            return known[0]
        condition = torch.scalar_tensor(number, dtype=python_dtype(number)).bool()
        return scopes[-1].setdefault(str(number), self.decide(condition, frame))


def branch_at(frame: FrameType) -> str:
    """Name a branch by its function and its text, which outlast an edit above it."""
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno, frame.f_globals).strip()
    return f"`{line or frame.f_lineno}` in {frame.f_code.co_qualname}"


def claim_for(branch: str, is_taken: bool) -> str:
    return f"The value that {branch} tests is {str(is_taken).lower()}."


def result_chosen_by(condition: Tensor, taken: Any, other: Any) -> Any:
    """Merge what two paths return, which may differ only in the values of tensors."""
    if taken is other:
        return taken
    if isinstance(taken, Tensor):
        require(isinstance(other, Tensor), "a tensor on each path")
        require((taken.shape, taken.dtype) == (other.shape, other.dtype), "equal shapes and dtypes")
        with annotate({MERGES_PATHS: True}):
            return torch.where(condition, taken, other)
    kind = type(taken)
    require(kind is type(other), "results of one type")
    if isinstance(taken, dict):
        require(list(taken) == list(other), "equal keys")
        for key in list(taken):
            taken[key] = result_chosen_by(condition, taken[key], other[key])
    elif isinstance(taken, list | tuple):
        items = [result_chosen_by(condition, *each) for each in zip(taken, other, strict=True)]
        return getattr(kind, "_make", kind)(items)
    else:
        require(taken == other, "equal Python values")
    return taken


def with_paths_disarmed(program: ExportedProgram) -> ExportedProgram:
    """Every path is computed, so none may trap or assert while it is not the one taken."""
    return edited(program, _disarm_paths)


def _disarm_paths(module: fx.GraphModule) -> None:
    notes = {node: node.meta.get("custom", {}) for node in module.graph.nodes}
    on_paths = [n for n, each in notes.items() if n.op == "call_function" and each.get(_PATH)]
    for node in (each for each in on_paths if name_of(each.target) in ASSERTIONS):
        module.graph.erase_node(node)
    module.graph.eliminate_dead_code()
    conditions = {notes[n].get(_CONDITION): n for n in module.graph.nodes}
    for node in (each for each in on_paths if each.users):
        for number, is_taken in notes[node][_PATH]:
            disarm(node, conditions[number], is_taken)
