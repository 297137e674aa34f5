"""The one sequence that turns a blocker into a repro: reduce, strip the weights, replay, write.

Each kind of blocker is a `Problem`, which supplies only its test and its text. It is given no IR
to write but what `finish` has stripped, or else has marked as private.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.reduce.reducer import Reducer, Reduction
from mlirinspect.diagnose.reduce.reductions import all_reductions
from mlirinspect.ir.arrays import dtype_of
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module
from mlirinspect.ir.printer import print_generic
from mlirinspect.ir.tensors import TensorType
from mlirinspect.ir.weights import with_noise, with_ones
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.findings import NewFile
from mlirinspect.reference.program import Values
from mlirinspect.repro.mlir import tidy

REPRO = "repro.mlir"
_PRIVATE = (
    "The repro is private: it needs the real weights or inputs, since made-up values in their "
    "place do not reproduce the failure. The report and issue.md leave it out."
)
_NOT_REPLAYED = "It fails in the model, but its repro did not fail the same way in a fresh process."


class Depth(IntEnum):
    PIN = 1
    """Find every blocker, each with a repro of its ops as they are."""
    REDUCE = 2
    """This depth also writes the smallest repros, the variants, a lit test and a bug report."""
    SCRIPTS = 3
    """This depth also writes the Python scripts, whose replay costs a torch import each."""


@dataclass(frozen=True)
class Example:
    """A piece of IR that may show a problem."""

    module: Module
    stand_ins: Values = field(default_factory=dict)
    """If the IR is run, these made-up arguments take the place of the model's values."""


@dataclass(frozen=True)
class Replayed:
    """An example that showed its problem in a fresh process."""

    blocker: Blocker
    files: tuple[NewFile, ...]
    is_portable: bool = True
    """This is false if only our own worker shows it, where a native program should too."""


class Problem(ABC):
    folder = ""
    """The blocker's folder is named after this, or else after its op."""
    is_private = False
    """This is set if the IR holds real numbers that can no longer be told from others."""

    def __init__(
        self, blocker: Blocker, start: Module | None, culprit_id: int, experiments: Experiments
    ) -> None:
        """Without a `start` there is nothing to make a repro of."""
        self.blocker = blocker
        self.files: tuple[NewFile, ...] = ()
        self.start = self.smallest = start
        self.repro: Example | None = None
        """This is set once the repro is replayed, and only if it may be shared."""
        self.culprit_id = culprit_id
        self.experiments = experiments
        self.reductions: Sequence[Reduction] = all_reductions(experiments)

    @abstractmethod
    def fails(self, example: Example) -> bool:
        """Test on a warm worker whether the example shows the problem."""

    @abstractmethod
    def replay(self, example: Example, ir: str) -> Replayed | None:
        """Make the files for this IR, if they show the problem in a fresh process."""

    def shareable(self, module: Module) -> Iterator[Example]:
        """Yield forms of the module that hold none of the user's numbers, the plainest first."""
        yield Example(with_ones(module))
        yield Example(with_noise(module, _random_bytes))
        if any(each.is_weight for each in self.experiments.lowering.origins):
            yield Example(module)  # It was cut from the model's twin.

    def add_details(self, depth: Depth) -> None:  # noqa: B027
        """Explain the blocker after `finish`, and add other forms of `repro` to the files."""


def finish(problem: Problem, depth: Depth) -> bool:
    """Give the problem its repro. Returns False if the budget cut the reducing short."""
    if not problem.start:
        return True
    is_smallest = depth < Depth.REDUCE or _reduce(problem, problem.start)
    with problem.experiments.off_budget():
        found = []
        for module in dict.fromkeys(filter(None, (problem.smallest, problem.start))):
            public = _strip(problem, module)
            example = public or Example(module)
            ir = problem.experiments.custom_syntax(example.module)
            if ir and (replayed := problem.replay(example, tidy(ir))):
                found.append((replayed, public))
                if replayed.is_portable and (public or problem.is_private):
                    break
    if not found:
        problem.blocker = problem.blocker.with_note(_NOT_REPLAYED)
        return is_smallest
    replayed, problem.repro = max(found, key=lambda each: (bool(each[1]), each[0].is_portable))
    problem.files = tuple(replace(file, private=not problem.repro) for file in replayed.files)
    problem.blocker = replace(replayed.blocker, confirmed=True)
    if not problem.repro:
        problem.blocker = _as_private(problem.blocker)
    return is_smallest


def draft(problem: Problem) -> tuple[NewFile, ...]:
    """Write the smallest IR so far without a replay, as an interruption leaves no compiler."""
    if not problem.smallest:
        return ()
    text = print_generic(next(problem.shareable(problem.smallest)).module)
    return (NewFile("draft", REPRO, text.encode(), private=problem.is_private),)


def _reduce(problem: Problem, start: Module) -> bool:
    def keep(graph: Graph) -> None:
        problem.smallest = graph.module

    with contextlib.suppress(OutOfTime):
        reducer = Reducer(
            start, lambda each: problem.fails(Example(each)), problem.culprit_id, keep
        )
        reducer.run(problem.reductions)
        return True
    return False


def _strip(problem: Problem, module: Module) -> Example | None:
    """Find a form to share that still shows the problem, if there is one."""
    original = print_generic(module)
    for example in () if problem.is_private else problem.shareable(module):
        is_unchanged = not example.stand_ins and print_generic(example.module) == original
        if is_unchanged or problem.fails(example):
            return example
    return None


def _random_bytes(tensor: TensorType) -> bytes:
    # An element type that NumPy lacks is a narrow one, stored in a byte.
    dtype = dtype_of(str(tensor))
    dtype = np.dtype(np.uint8) if dtype is None else dtype
    values = np.random.default_rng(0).uniform(0, 2, [size or 0 for size in tensor.shape])
    return (values.round() if dtype.kind == "b" else values).astype(dtype).tobytes()


def _as_private(blocker: Blocker) -> Blocker:
    if mismatch := blocker.mismatch:
        values = replace(mismatch.values, samples=())
        blocker = replace(blocker, mismatch=replace(mismatch, values=values))
    return blocker.with_note(_PRIVATE)
