"""After a failed export: everything else that would stop it, found in one go.

`torch.export.draft_export` runs the model on its real inputs while it traces. Where a plain export
stops, at `if x.sum() > 0` or at an op without a fake kernel, it looks at the real result and goes
on. Each such look is an obstacle. The graph that comes out holds only for the branches that the
example inputs take, so it is never stored as the model. It serves to list the compiler's blockers.
"""

import contextlib
import inspect
import io
import re
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

import torch
from torch.fx.experimental import symbolic_shapes

from mlirinspect.importing.obstacles import Obstacle
from mlirinspect.importing.provenance import PythonPlace
from mlirinspect.pytorch.export import quietly
from mlirinspect.pytorch.failures import causes
from mlirinspect.pytorch.failures.locating import (
    data_dependent,
    functions_in,
    obstacle,
    obstacle_of,
    place_in,
)
from mlirinspect.pytorch.internals import FAKE_FROM_REAL, fake_tensor, pytree
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.nodes import replaced, whole_stacks
from mlirinspect.records.failure import Failure, Kind


@dataclass
class DraftExport:
    obstacles: list[Obstacle]
    """The obstacle that stopped the plain export comes first."""
    program: Any = None
    """If the draft can be imported, this is its program without the assertions."""
    lacks_kernels: bool = False
    guards: list[tuple[str, PythonPlace]] = field(default_factory=list)
    """These are what the model's lines require of a dynamic dimension."""


def draft_of(model: Model, first: Obstacle) -> DraftExport:
    draft = DraftExport([first])
    if not (model.has_weights and isinstance(model.module, torch.nn.Module)):
        return draft
    if not first.is_understood:
        if _fails_eagerly(model):
            return DraftExport([obstacle(causes.FAILS_EAGERLY, first.failure, first.place)])
        return draft
    try:
        with _unnoticed(), whole_stacks(), _listening(draft, model.module):
            program = torch.export.draft_export(
                model.module, model.args, dict(model.kwargs), dynamic_shapes=model.dynamic_shapes
            )
    except Exception as error:
        # An error of no known kind may be the draft's own.
        if (further := obstacle_of(error, model.module)).is_understood:
            _add(draft, further)
        return draft
    if first.op == causes.restricted_dimension(None).op and draft.guards:
        guard, place = min(draft.guards, key=lambda each: "==" not in each[0])
        draft.obstacles[0] = obstacle(causes.restricted_dimension(guard), first.failure, place)
    if not draft.lacks_kernels:
        draft.program = _without_assertions(program)
    return draft


def _add(draft: DraftExport, new: Obstacle) -> None:
    """TorchDynamo does not tell the layer, so a line that is known may gain one."""
    for index, old in enumerate(draft.obstacles):
        same_line = old.op == new.op and old.place.frames[:1] == new.place.frames[:1]
        if same_line and old.place.module in (None, new.place.module):
            draft.obstacles[index] = replace(old, place=new.place) if new.place.frames else old
            return
    draft.obstacles.append(new)


@contextlib.contextmanager
def _listening(draft: DraftExport, module: Any) -> Iterator[None]:
    """Hear the events of the draft's report as they happen, when the stack still has the layer."""

    def hear(event: str, metadata_fn: Callable[[], Any] = dict, **_: object) -> None:
        if event not in ("propagate_real_tensors_provenance", "missing_fake_kernel", "guard_added"):
            return
        data = metadata_fn()
        frames = traceback.walk_stack(inspect.currentframe())
        stack = list(takewhile(lambda each: each[0].f_code is not draft_of.__code__, frames))[::-1]
        place = place_in(stack, module)
        if event == "missing_fake_kernel":
            op, draft.lacks_kernels = data["op"].rpartition(".")[0], True
            failure = Failure(Kind.IMPORT, f"{op} has no fake kernel")
            _add(draft, obstacle(causes.no_fake_kernel(op), failure, place))
        elif not place.frames or "maybe_propagate_real_tensors" in functions_in(stack):
            return  # The draft is comparing its own results with the real ones.
        elif event != "guard_added":
            failure = Failure(Kind.IMPORT, "the export cannot evaluate a data-dependent expression")
            _add(draft, obstacle(data_dependent(stack, place), failure, place))
        elif len(data["symbol_to_sources"]) == 1 and not data["expr"].startswith("Ne("):
            [(symbol, size)] = data["symbol_to_sources"].items()
            guard = data["expr"].replace(symbol, re.sub(r"^L\['(\w+)'\]", r"\1", size))
            draft.guards.append((re.sub(r"^Eq\((.*), (\d+)\)$", r"\1 == \2", guard), place))

    with (
        replaced(symbolic_shapes, "dtrace_structured", hear),
        replaced(fake_tensor, "dtrace_structured", hear),
        replaced(fake_tensor, FAKE_FROM_REAL, _of_the_real_size),
    ):
        yield


def _of_the_real_size(mode: Any, op: Any, real: Any) -> Any:
    """With the unknown sizes that torch would give it, healthy later lines would be blamed."""
    with mode:
        return torch.empty_strided(real.shape, real.stride(), dtype=real.dtype, device=real.device)


def _without_assertions(program: Any) -> Any:
    """Drop the assertions that say which branch was taken: the model itself has none."""
    graph = program.graph
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default):
        graph.erase_node(node)
    graph.eliminate_dead_code()
    program.graph_module.recompile()
    return program


def _fails_eagerly(model: Model) -> bool:
    buffers = dict(model.module.named_buffers())
    copies = pytree.tree_map_only(
        torch.Tensor, torch.clone, (buffers, model.args, dict(model.kwargs))
    )
    try:
        with _unnoticed():
            torch.func.functional_call(model.module, *copies)
    except Exception:
        return True
    return False


@contextlib.contextmanager
def _unnoticed() -> Iterator[None]:
    with quietly(), contextlib.redirect_stdout(io.StringIO()), torch.random.fork_rng(devices=()):
        yield
