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
from mlirinspect.workarounds.branches.checks import is_check
from mlirinspect.workarounds.rewrites.common import require
from mlirinspect.workarounds.transforms.python_branches import LayerRun, PathTracer, branch_at

_MOST_EXPORTS = 12
_UNCAUGHT = "a model that catches no error of its paths"
_PLAIN = (type(None), int, float, str, torch.dtype, torch.device)


@dataclass
class Lessons:
    layers: set[str]
    """Paths may still be merged in the layers of these classes."""
    settled: dict[str, bool] = field(default_factory=dict)


def find_paths(model: Model) -> "PathFinder":
    """Return the finder whose export went through."""
    lessons = Lessons({type(each).__name__ for each in model.module.modules()})
    for _ in range(_MOST_EXPORTS):
        finder = PathFinder(lessons)
        try:
            with finder.tracing(model.module):
                trace(model)
        except Exception as error:
            if not finder.has_learnt:
                raise
            require(_stems_from(error, finder.first_error), _UNCAUGHT)
        else:
            require(not finder.first_error, _UNCAUGHT)
            return finder
    raise NotImplementedError(f"its branches are still not traced after {_MOST_EXPORTS} exports")


class PathFinder(PathTracer):
    """This traces once, and adds to the lessons what the first error teaches."""

    def __init__(self, lessons: Lessons) -> None:
        super().__init__(frozenset(lessons.layers), dict(lessons.settled))
        self.lessons, self.has_learnt = lessons, False
        self.first_error: Exception | None = None
        self.forked: set[torch.nn.Module] = set()
        self.places: dict[str, Place] = {}
        """These are all the branches, in the order in which they were first met."""
        self._lines: dict[tuple[str, int], bool] = {}

    @property
    def merging_layers(self) -> list[str]:
        return sorted({type(each).__name__ for each in self.forked})

    @property
    def own_checks(self) -> list[str]:
        """Two lines of one function may have the same text, and so be settled together."""
        others = {branch for (branch, _), checks in self._lines.items() if not checks}
        return [each for each in self.places if each in self.settled and each not in others]

    def decide(self, condition: Tensor, frame: FrameType) -> bool:
        if (line := (branch_at(frame), frame.f_lineno)) not in self._lines:
            self._lines[line] = is_check(frame)
            known = Texts().frame(frame.f_code.co_filename, frame.f_lineno)
            self.places.setdefault(line[0], Place(known.file, known.line, known.source))
        try:
            return super().decide(condition, frame)
        except NotImplementedError as error:
            # There are too many branches, or no layer is left in which to merge them.
            self.first_error = error
            raise

    def run(self, run: LayerRun, forward: Callable[[], Any]) -> Any:
        try:
            return super().run(run, forward)
        except Exception as error:
            if run.decisions and not self.first_error:
                self._settle(run.decisions[-1].branch, not run.decisions[-1].is_taken)
                self.first_error, self.has_learnt = error, True
            raise
        finally:
            self.forked.update([run.layer] if run.decisions else ())

    def call(self, layer: torch.nn.Module, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        before = _state_of(layer, args, kwargs)
        try:
            result = super().call(layer, forward, *args, **kwargs)
            if layer in self.forked and _state_of(layer, args, kwargs) != before:
                raise NotImplementedError(f"{type(layer).__name__} branches, and may change state")
        except Exception as error:
            if layer in self.forked and not self.first_error:
                self.lessons.layers.remove(type(layer).__name__)
                self.first_error, self.has_learnt = error, True
            raise
        return result

    def _settle(self, branch: str, is_taken: bool) -> None:
        """Later branches may have been settled for what was this one's fault."""
        met = list(self.places)
        for later in met[met.index(branch) + 1 :]:
            self.lessons.settled.pop(later, None)
        self.lessons.settled[branch] = is_taken


def _stems_from(error: BaseException | None, first: Exception | None) -> bool:
    return error is not None and (error is first or _stems_from(error.__context__, first))


def _state_of(layer: torch.nn.Module, *arguments: Any) -> list[Any]:
    """Describe what a run could change. An argument of unknown kind is never the same twice."""
    attributes = (each for part in layer.modules() for each in vars(part).values())
    own = [x for x in pytree.tree_leaves(list(attributes)) if isinstance(x, Tensor | int | float)]
    return [*map(_identity_of, (*pytree.tree_leaves(arguments), *own))]


def _identity_of(value: Any) -> Any:
    if isinstance(value, Tensor):
        return id(value), times_changed(value)
    return value if isinstance(value, _PLAIN) else object()
