"""Finds out how to export a model whose Python branches on a tensor's values.

`transforms/python_branches.py` traces each path. It has to be told in which layers paths can be
merged, and which branches are settled, and a failed export teaches one of the two. If a layer's
paths return different things, or it changes any state, they go on to the end of the layer around
it. If a path cannot be traced, the last branch on it is settled to go the other way.

A settled branch costs nothing if the other side is the model's own `raise`, or if its condition
depends on no input or weight. Any other is an assumption.
"""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch import Tensor, fx
from torch.export import ExportedProgram

from mlirinspect.importing.provenance import Texts
from mlirinspect.pytorch.export import functionalised, trace
from mlirinspect.pytorch.internals import pytree, times_changed
from mlirinspect.pytorch.model import Model
from mlirinspect.records.workaround import Place, Workaround
from mlirinspect.wording import joined
from mlirinspect.workarounds import excerpts
from mlirinspect.workarounds.as_records import checks_of
from mlirinspect.workarounds.transforms.python_branches import (
    LayerRun,
    PathTracer,
    branch_at,
    claim_for,
    package_of,
    with_paths_disarmed,
)

_MOST_EXPORTS = 12
_PLAIN = (type(None), int, float, str, torch.dtype, torch.device)


@dataclass(frozen=True)
class Branches:
    """A model as it was exported along each path, and what it takes to do that again."""

    program: ExportedProgram
    layers: list[str]
    settled: Mapping[str, bool]
    workaround: Workaround


@dataclass
class _Lessons:
    layers: set[str]
    """Paths may still be merged in the layers of these classes."""
    settled: dict[str, bool] = field(default_factory=dict)
    errors: dict[str, Exception] = field(default_factory=dict)
    """The other side of each settled branch ended in one of these."""


def export_each_path(model: Model) -> Branches:
    """Raise whatever stops the export, if that is more than branches."""
    finder = _find_paths(model)
    lessons, layers = finder.lessons, sorted({type(each).__name__ for each in finder.forked})
    # The program that is proved must be the one that the script makes.
    with PathTracer(layers, lessons.settled).tracing(model.module):
        armed = functionalised(trace(model))
    program = with_paths_disarmed(armed)
    cost = f"Every path through {joined(layers)} is computed, whichever is taken." if layers else ""
    refusals = {x for x in lessons.settled if _is_models_own(lessons.errors[x])}
    claims = {branch: claim_for(branch, is_taken) for branch, is_taken in lessons.settled.items()}
    # The importer leaves out the assertions of settled branches.
    dropped = [f"that {claim}" for branch, claim in claims.items() if branch in refusals]
    assumed = (x for branch, x in claims.items() if branch not in refusals)
    workaround = Workaround(
        "rewrite",
        "a branch on a tensor's values",
        "all its paths, and a `where` among their results" if layers else "the path that is taken",
        ("export_each_path",),
        "torch.export cannot tell which path is taken",
        tuple(finder.places.values()),
        len(finder.places),
        assumptions=tuple(
            f"{x[0].upper()}{x[1:]}." for x in assumed if not _is_guaranteed(x, program)
        ),
        dropped_checks=(*dropped, *(x for x in checks_of(armed) if x not in checks_of(program))),
        notes=(cost,) * bool(cost),
    )
    return Branches(program, layers, lessons.settled, workaround)


def _find_paths(model: Model) -> "_PathFinder":
    lessons = _Lessons({type(each).__name__ for each in model.module.modules()})
    for _ in range(_MOST_EXPORTS):
        finder = _PathFinder(lessons)
        try:
            with finder.tracing(model.module):
                trace(model)
        except Exception:
            if not finder.has_learnt:
                raise
        else:
            return finder
    raise NotImplementedError(f"its branches are still not traced after {_MOST_EXPORTS} exports")


class _PathFinder(PathTracer):
    """This traces once, and adds to the lessons what the first error teaches."""

    def __init__(self, lessons: _Lessons) -> None:
        super().__init__(frozenset(lessons.layers), dict(lessons.settled))
        self.lessons, self.has_failed, self.has_learnt = lessons, False, False
        self.forked: set[torch.nn.Module] = set()
        self.places: dict[str, Place] = {}
        """These are all the branches, in the order in which they were first met."""

    def decide(self, condition: Tensor, frame: FrameType) -> bool:
        known = Texts().frame(frame.f_code.co_filename, frame.f_lineno)
        self.places.setdefault(branch_at(frame), Place(known.file, known.line, known.source))
        try:
            return super().decide(condition, frame)
        except NotImplementedError:
            # There are too many branches, or no layer is left in which to merge them.
            self.has_failed = True
            raise

    def run(self, run: LayerRun, forward: Callable[[], Any]) -> Any:
        try:
            return super().run(run, forward)
        except Exception as error:
            if run.decisions and not self.has_failed:
                self._settle(run.decisions[-1].branch, not run.decisions[-1].is_taken, error)
            raise
        finally:
            self.forked.update([run.layer] if run.decisions else ())

    def call(self, layer: torch.nn.Module, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        before = _state_of(layer, args, kwargs)
        try:
            result = super().call(layer, forward, *args, **kwargs)
            if layer in self.forked and _state_of(layer, args, kwargs) != before:
                raise NotImplementedError(f"{type(layer).__name__} branches, and may change state")
        except Exception:
            if layer in self.forked and not self.has_failed:
                self.lessons.layers.remove(type(layer).__name__)
                self.has_failed = self.has_learnt = True
            raise
        return result

    def _settle(self, branch: str, is_taken: bool, error: Exception) -> None:
        """Later branches may have been settled for what was this one's fault."""
        met = list(self.places)
        for later in met[met.index(branch) + 1 :]:
            self.lessons.settled.pop(later, None)
        self.lessons.settled[branch], self.lessons.errors[branch] = is_taken, error
        self.has_failed = self.has_learnt = True


def _state_of(layer: torch.nn.Module, *arguments: Any) -> list[Any]:
    """Describe what a run could change. An argument of unknown kind is never the same twice."""
    attributes = (each for part in layer.modules() for each in vars(part).values())
    own = [x for x in pytree.tree_leaves(list(attributes)) if isinstance(x, Tensor | int | float)]
    return [*map(_identity_of, (*pytree.tree_leaves(arguments), *own))]


def _identity_of(value: Any) -> Any:
    if isinstance(value, Tensor):
        return id(value), times_changed(value)
    return value if isinstance(value, _PLAIN) else object()


def _is_models_own(error: Exception) -> bool:
    """PyTorch would raise it as well, so the path's inputs are outside the promise."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    statement = traceback.extract_tb(error.__traceback__)[-1].line or ""
    is_raised = statement.startswith(("raise", "assert"))
    return is_raised and package_of(frame) not in ("torch", "mlirinspect")


def _is_guaranteed(claim: str, program: ExportedProgram) -> bool:
    checks = program.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_async.msg)
    return all(_always_holds(each.args[0], program) for each in checks if each.args[1] == claim)


def _always_holds(condition: fx.Node, program: ExportedProgram) -> bool:
    sources = {condition, *excerpts.producers(condition, len(program.graph.nodes))}
    literals = program.graph_signature.inputs_to_lifted_tensor_constants
    for each in sources:
        is_random = torch.Tag.nondeterministic_seeded in getattr(each.target, "tags", ())
        if is_random or (each.op == "placeholder" and each.name not in literals):
            return False
    return bool(*excerpts.evaluate(excerpts.Excerpt(sources, [condition]).module, []))
