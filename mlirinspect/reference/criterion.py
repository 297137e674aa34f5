"""The one judge of values: it holds each element to the arithmetic that made that element.

A result's own size does not show its rounding. A sum of terms near 1 that comes out at 0.001 keeps
the rounding of its terms, while a 0.001 that was copied has none. So the reference is run again
while it rounds differently, and an element may be off by a few times as far as that moves it. In
`cat([boxes, score])` the boxes move by 2 and the score by 0.004, so the score gets no room from
its neighbours. The reruns stop as soon as every element is explained, which is mostly at once.

A model that is chaotic would get any amount of room in this way. For the user's own inputs, the
room is therefore bounded by a tolerance for the output as a whole. Generated inputs may well make
a model unstable, as at a near tie between two experts. That is no fault of the compiled code, so
for them there is no such bound, and the elements that needed more are counted as unstable. So
are, for any inputs, those that the reference leaves open, such as the order of ties.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mlirinspect.ir.arrays import Array, DType, is_inexact, with_sign_of
from mlirinspect.records.values import Comparison, Rounding
from mlirinspect.reference.inputs import Arrays
from mlirinspect.reference.tolerance import (
    Tolerance,
    are_comparable,
    default_for,
    distances,
    in_multiples,
    largest,
    least_scale,
    magnitudes,
)
from mlirinspect.wording import joined

_STATE = ("input ", "buffer ", "parameter ")
_THOROUGH_RERUNS, _GENTLE_RERUNS = 12, 4
_MARGIN = 4
_MOST_OF_AN_OUTPUT = 0.04
_BUILD_UP = 4
"""Compiled loops sum term by term and PyTorch in pairs, which adds up over a model's layers."""


@dataclass(frozen=True)
class Judgement:
    comparisons: tuple[Comparison, ...]
    """What the model returns comes first, and then its state."""
    notes: tuple[str, ...]
    """These say where the comparison was more lenient than the types and the values suggest."""
    unstable: int

    @property
    def wrong(self) -> Comparison | None:
        return next((each for each in self.comparisons if not each.matches), None)


@dataclass(frozen=True)
class Criterion:
    """The outputs that one set of inputs should give, and how near to them is near enough."""

    inputs: Arrays
    outputs: Arrays
    rerun: Callable[[Rounding], Sequence[Array]]
    precisions: Sequence[float]
    """Each output has the default tolerance of the coarsest arithmetic that leads to it."""
    declared: Sequence[DType | None] = ()
    """Each result has this dtype in the imported IR, if there is any IR."""
    rtol: float | None = None
    atol: float | None = None
    is_generated: bool = False
    ignored: Collection[str] = ()
    reruns_the_import: bool = False
    """The import may be wrong itself, so a rerun's moves count from the import's own result."""
    constant: Collection[int] = ()
    """The outputs at these places depend on no input."""
    _reruns: dict[Rounding, Sequence[Array]] = field(default_factory=dict, compare=False)

    def with_signs(self, results: Sequence[Array]) -> list[Array]:
        dtypes = self.declared or [each.dtype for each in self.outputs.values()]
        return list(map(with_sign_of, dtypes, results))

    def judge(self, results: Sequence[Array]) -> Judgement:
        comparisons, narrowed, raised, unstable = [], [], [], 0
        for index, ((name, expected), actual) in enumerate(
            zip(self.outputs.items(), results, strict=True)
        ):
            if name in self.ignored:
                continue
            plain = self._plain(index, expected, actual)
            whole, limits, beyond = self._limits(index, plain, expected, actual)
            comparison = whole.compare(name, expected, actual, limits)
            if self.declared and self.declared[index] == actual.dtype != expected.dtype:
                # No pass narrowed it: the import has the wrong type.
                comparison = replace(comparison, problem="dtype")
            elif expected.dtype != actual.dtype and are_comparable(expected, actual):
                narrowed.append(f"{name} to {actual.dtype}")
            raised += [name] * (comparison.matches and whole != plain)
            comparisons.append(comparison)
            unstable += beyond
        notes = []
        if narrowed:
            notes.append(f"The pipeline narrows {_some(narrowed)}, so only values are compared.")
        if raised:
            why = "other rounding moves the reference's own result about as far"
            notes.append(f"The atol of {_some(raised)} is raised, since {why}.")
        comparisons.sort(key=lambda each: each.name.startswith(_STATE))
        return Judgement(tuple(comparisons), tuple(notes), unstable)

    def differ(self, expected: Sequence[Array], actual: Sequence[Array]) -> bool:
        """Hold `actual` to other values than the reference's, with the same room for rounding."""
        for index, (name, right, got) in enumerate(
            zip(self.outputs, expected, actual, strict=True)
        ):
            if name not in self.ignored and right is not got:
                whole, limits, _ = self._limits(index, self._plain(index, right, got), right, got)
                if not whole.compare(name, right, got, limits).matches:
                    return True
        return False

    def as_returned(self, results: Sequence[Array]) -> "Criterion":
        """A narrowed output is only as exact as its new type, whoever computes it."""
        precisions = map(max, self.precisions, (default_for(each.dtype) for each in results))
        return replace(self, precisions=tuple(precisions)) if results else self

    def _plain(self, index: int, expected: Array, actual: Array) -> Tolerance:
        default = Tolerance.default(
            expected, max(self.precisions[index], default_for(actual.dtype))
        )
        return Tolerance(
            default.rtol if self.rtol is None else self.rtol,
            default.atol if self.atol is None else self.atol,
        )

    def _limits(
        self, index: int, plain: Tolerance, expected: Array, actual: Array
    ) -> tuple[Tolerance, Array | None, int]:
        """Return the output's tolerance, each element's, and the count of unstable elements."""
        if not are_comparable(expected, actual):
            return plain, None, 0
        apart, sizes, whole = distances(expected, actual), magnitudes(expected), plain
        bounds = plain.limits(sizes)
        outside = np.flatnonzero(in_multiples(apart, bounds) > 1)
        may_raise = self.atol is None and is_inexact(expected.dtype)
        if outside.size and may_raise and not self.is_generated:
            for whole in self._raised(index, plain, outside, largest(sizes)):
                if (apart[outside] <= whole.limits(sizes[outside])).all():
                    break
            bounds = whole.limits(sizes)
        limits = np.fmin(self._own_limits(sizes, expected, actual), bounds) if may_raise else bounds
        beyond = np.flatnonzero(in_multiples(apart, limits) > 1)
        if beyond.size and self._is_cached(index):
            return whole, bounds, 0
        excused = partial(self._explained, index, apart, limits)
        # The reruns that were made already cost nothing, so they come first.
        reruns = dict.fromkeys([*self._reruns, *map(Rounding.thorough, range(_THOROUGH_RERUNS))])
        if self.is_generated:
            limits[excused(beyond, reruns)] = np.inf
        else:
            is_bounded = apart[beyond] <= bounds[beyond]
            rounded = excused(beyond[is_bounded], reruns)
            limits[rounded] = bounds[rounded]
        left = beyond[in_multiples(apart[beyond], limits[beyond]) > 1]
        limits[self._left_open(index, left, limits)] = np.inf
        return whole, limits, int(np.isinf(limits[outside]).sum())

    def _is_cached(self, index: int) -> bool:
        """An eager model may compute a constant once and keep it, so that no rerun moves it."""
        everything = np.arange(self._output(index).size)
        return index in self.constant and not self._moved(index, Rounding(0), everything).any()

    def _explained(
        self, index: int, apart: Array, limits: Array, elements: Array, reruns: Iterable[Rounding]
    ) -> Array:
        """Return those of the elements that some rerun moves about as far as they are off."""
        is_exact, left = not is_inexact(self._output(index).dtype), elements
        for rounding in reruns if left.size else ():
            moved = self._moved(index, rounding, left)
            # An integer that moves at all is chance, and so is a NaN that comes and goes.
            is_chance = (moved == np.inf) | ((moved > 0) & is_exact)
            if not (left := left[~is_chance & (apart[left] > limits[left] + _MARGIN * moved)]).size:
                break
        return np.setdiff1d(elements, left, assume_unique=True)

    def _left_open(self, index: int, elements: Array, limits: Array) -> Array:
        """Return those of the elements that another choice, as among ties, moves past their limits.

        How far it moves them says nothing, since there may be far more choices than reruns.
        """
        everything, left = np.arange(self._output(index).size), elements
        for seed in range(_THOROUGH_RERUNS) if left.size else ():
            moved = self._moved(index, Rounding(seed, 0, varies_choices=True), everything)
            if not (moved.any() and (left := left[moved[left] <= limits[left]]).size):
                break
        return np.setdiff1d(elements, left, assume_unique=True)

    def _output(self, index: int) -> Array:
        return list(self.outputs.values())[index]

    def _own_limits(self, sizes: Array, expected: Array, actual: Array) -> Array:
        """Whatever made an element, it may be this far off, and a subnormal one may be 0."""
        rtol = max(default_for(expected.dtype), default_for(actual.dtype))
        least = least_scale(rtol)
        limits = Tolerance(rtol if self.rtol is None else self.rtol, rtol * least).limits(sizes)
        return np.maximum(limits, sizes, out=limits, where=sizes < least)

    def _raised(
        self, index: int, plain: Tolerance, outside: Array, size: float
    ) -> Iterator[Tolerance]:
        """Make room for sums that cancel, rerun by rerun, but never so much that all matches."""
        floats = (each for each in self.inputs.values() if is_inexact(each.dtype))
        at_work, moved = max([1, size, *(largest(magnitudes(each)) for each in floats)]), 0.0
        # Half types are summed in float32, so the order of their sums hardly matters.
        build_up = _BUILD_UP if plain.rtol < default_for(np.dtype(np.float16)) else 1
        # Deep models magnify their rounding too, which the reruns must then show.
        most = build_up * plain.rtol * at_work
        for seed in range(_GENTLE_RERUNS):
            moved = max(moved, largest(self._moved(index, Rounding(seed), outside)))
            atol = build_up * min(_MARGIN * moved, most)
            # An output that cancels out is nothing but rounding, and has no size to be held to.
            if size > 2 * moved:
                atol = min(atol, _MOST_OF_AN_OUTPUT * size)
            yield Tolerance(plain.rtol, max(plain.atol, float(f"{atol:.2g}")))

    def _moved(self, index: int, rounding: Rounding, elements: Array) -> Array:
        right = self._output(index)
        start = self._rerun(Rounding(0, steps=0), index) if self.reruns_the_import else right
        other = self._rerun(rounding, index)
        if start is None or other is None or elements.max(initial=0) >= right.size:
            return np.zeros(elements.size)
        return distances(start.flat[elements], other.flat[elements])

    def _rerun(self, rounding: Rounding, index: int) -> Array | None:
        if rounding not in self._reruns:
            self._reruns[rounding] = self.rerun(rounding)
        outputs = self._reruns[rounding]
        is_usable = outputs and outputs[index].shape == self._output(index).shape
        return outputs[index] if is_usable else None


def _some(names: Sequence[str]) -> str:
    return joined([*names[:3], f"{len(names) - 3} more"] if len(names) > 4 else names)
