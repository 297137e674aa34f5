"""Learns what `PathTracer` must be told of a model, from exports that fail.

If a layer's paths return different things, or it changes any state, they must go on to the end of
the layer around it. If a path cannot be traced, the last branch on it is settled to go the other
way. Each export teaches one such lesson, and the next starts afresh with it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from mlirinspect.importing.provenance import Texts
from mlirinspect.pytorch.export import trace
from mlirinspect.pytorch.internals import pytree, times_changed
from mlirinspect.pytorch.model import Model
from mlirinspect.records.workaround import Place
from mlirinspect.workarounds.transforms.python_branches import LayerRun, PathTracer, branch_at

_MOST_EXPORTS = 12
_PLAIN = (type(None), int, float, str, torch.dtype, torch.device)


@dataclass
class Lessons:
    layers: set[str]
    """Paths may still be merged in the layers of these classes."""
    settled: dict[str, bool] = field(default_factory=dict)
    errors: dict[str, Exception] = field(default_factory=dict)
    """The other side of each settled branch ended in one of these."""


def find_paths(model: Model) -> "PathFinder":
    """Return the finder whose export went through."""
    lessons = Lessons({type(each).__name__ for each in model.module.modules()})
    for _ in range(_MOST_EXPORTS):
        finder = PathFinder(lessons)
        try:
            with finder.tracing(model.module):
                trace(model)
        except Exception:
            if not finder.has_learnt:
                raise
        else:
            return finder
    raise NotImplementedError(f"its branches are still not traced after {_MOST_EXPORTS} exports")


class PathFinder(PathTracer):
    """This traces once, and adds to the lessons what the first error teaches."""

    def __init__(self, lessons: Lessons) -> None:
        super().__init__(frozenset(lessons.layers), dict(lessons.settled))
        self.lessons, self.has_failed, self.has_learnt = lessons, False, False
        self.forked: set[torch.nn.Module] = set()
        self.places: dict[str, Place] = {}
        """These are all the branches, in the order in which they were first met."""

    @property
    def merging_layers(self) -> list[str]:
        return sorted({type(each).__name__ for each in self.forked})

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
