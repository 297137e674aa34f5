"""The one sequence that turns a blocker into a repro: reduce, strip the weights, replay, write.

Each kind of blocker is a `Problem`, which supplies only its test and its text. It is given no IR
to write but what `finish` has stripped, or else has marked as private.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from mlirinspect.diagnose.experiments import Experiments, OutOfTime
from mlirinspect.diagnose.reduce.reducer import Reducer, Reduction
from mlirinspect.diagnose.reduce.reductions import all_reductions
from mlirinspect.ir.arrays import Array, dtype_of, is_inexact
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
    "The repro is private: it needs the model's real weights, since neither ones nor random "
    "values in their place reproduce the failure. The report and issue.md leave it out."
)
_NOT_REPLAYED = "It fails in the model, but its repro did not fail the same way in a fresh process."


class Depth(IntEnum):
    PIN = 1
    """Every blocker, each with a repro of its ops as they are."""
    REDUCE = 2
    """Also the smallest repros, the variants, a lit test and a bug report."""
    SCRIPTS = 3
    """Also the Python scripts, whose replay costs a torch import each."""


@dataclass(frozen=True)
class Example:
    """IR that may show a problem."""

    module: Module
    stand_ins: Values = field(default_factory=dict)
    """For IR that is run: random values for some arguments, to be used in place of the model's."""


@dataclass(frozen=True)
class Replayed:
    """An example that showed its problem in a fresh process."""

    blocker: Blocker
    files: tuple[NewFile, ...]
    is_portable: bool = True
    """False if only mlirinspect's own worker shows it, where a native program should too."""


class Problem(ABC):
    folder = ""
    """What the blocker's folder is named after, if not its op."""

    def __init__(
        self, blocker: Blocker, start: Module | None, culprit_id: int, experiments: Experiments
    ) -> None:
        """Without a `start` there is nothing to make a repro of."""
        self.blocker = blocker
        self.files: tuple[NewFile, ...] = ()
        self.start = self.smallest = start
        self.repro: Example | None = None
        """Once it is replayed, and only if it may be shared."""
        self.culprit_id = culprit_id
        self.experiments = experiments
        self.reductions: Sequence[Reduction] = all_reductions(experiments)

    @abstractmethod
    def fails(self, example: Example) -> bool:
        """The test, on a warm worker."""

    @abstractmethod
    def replay(self, example: Example, ir: str) -> Replayed | None:
        """The files for this IR, if they show the problem in a fresh process."""

    def inputs_from_weights(self, module: Module) -> Values:
        """For IR that is run: the values of its arguments that are, or depend on, weights."""
        return {}

    def add_details(self, depth: Depth) -> None:  # noqa: B027
        """After `finish`: explain the blocker, and add other forms of `repro` to the files."""


def finish(problem: Problem, depth: Depth) -> bool:
    """Give the problem its repro. False if the budget cut the reducing short."""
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
                if replayed.is_portable:
                    break
    if not found:
        problem.blocker = problem.blocker.with_note(_NOT_REPLAYED)
        return is_smallest
    replayed, problem.repro = next((each for each in found if each[0].is_portable), found[0])
    problem.files = tuple(replace(file, private=not problem.repro) for file in replayed.files)
    problem.blocker = replace(replayed.blocker, confirmed=True)
    if not problem.repro:
        problem.blocker = _as_private(problem.blocker)
    return is_smallest


def draft(problem: Problem) -> tuple[NewFile, ...]:
    """After an interruption, when no compiler is left: the smallest IR so far, not replayed."""
    module = problem.smallest
    return (NewFile("draft", REPRO, print_generic(with_ones(module)).encode()),) if module else ()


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
    """With ones for its weights, or else random values. None if neither shows the problem."""
    inputs = {key: _noise_like(each) for key, each in problem.inputs_from_weights(module).items()}
    original = print_generic(module)
    for stripped in (with_ones(module), with_noise(module, _random_bytes)):
        is_unchanged = not inputs and print_generic(stripped) == original
        if is_unchanged or problem.fails(Example(stripped, inputs)):
            return Example(stripped, inputs)
    return None


def _random_bytes(tensor: TensorType) -> bytes:
    # An element type that NumPy lacks is a narrow one, stored in a byte.
    dtype = dtype_of(str(tensor))
    dtype = np.dtype(np.uint8) if dtype is None else dtype
    values = np.random.default_rng(0).uniform(0, 2, [size or 0 for size in tensor.shape])
    return (values.round() if dtype.kind == "b" else values).astype(dtype).tobytes()


def _noise_like(array: Array) -> Array:
    """It keeps only the range, rounded to one digit."""
    real = array.real.astype(float)
    finite = real[np.isfinite(real)]
    low, high = (float(f"{bound:.1g}") for bound in (finite.min(initial=0), finite.max(initial=0)))
    if not is_inexact(array.dtype):
        low, high = finite.min(initial=0), finite.max(initial=0) + 1
    noise = np.random.default_rng(0).uniform(low, high, array.shape)
    return np.asarray(noise if is_inexact(array.dtype) else np.floor(noise)).astype(array.dtype)


def _as_private(blocker: Blocker) -> Blocker:
    if mismatch := blocker.mismatch:
        values = replace(mismatch.values, samples=())
        blocker = replace(blocker, mismatch=replace(mismatch, values=values))
    return blocker.with_note(_PRIVATE)
