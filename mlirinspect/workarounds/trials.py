"""Tries a graph: does it lower, and does it give the values that it should?"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import fx

from mlirinspect.diagnose.numerics.tolerance import Tolerance, default_for
from mlirinspect.ir.arrays import Array, is_inexact
from mlirinspect.pytorch.tensors import to_numpy
from mlirinspect.records.values import Comparison
from mlirinspect.workarounds.compiler import Compiler
from mlirinspect.workarounds.edge_cases import Case
from mlirinspect.workarounds.excerpts import evaluate
from mlirinspect.workarounds.rewrites.common import map_tensors, tensors_in

_NOISE_TIMES = 8
"""A result may be off by this many times PyTorch's own rounding error."""


@dataclass(frozen=True)
class Expected(ABC):
    """What PyTorch gives in one case."""

    case: Case
    outputs: Sequence[Array]

    @abstractmethod
    def compare(self, actual: Sequence[Array]) -> Sequence[Comparison]: ...

    def error_of(self, actual: Sequence[Array]) -> tuple[str, float]:
        """What is wrong, if anything, and the largest absolute error."""
        if len(actual) != len(self.outputs):
            return f"it gives {len(actual)} results, not {len(self.outputs)}", 0.0
        comparisons = self.compare(actual)
        for each in comparisons:
            if not each.matches:
                return f"on {self.case.name}, the result {each.summary}", 0.0
        return "", max((each.max_abs_error for each in comparisons), default=0.0)


@dataclass(frozen=True)
class ExpectedOfOp(Expected):
    """Each output is held to its own scale, since later ops may magnify it."""

    tolerances: Sequence[Tolerance]

    @classmethod
    def of(cls, module: fx.GraphModule, case: Case, precision: float) -> "ExpectedOfOp | None":
        """None if PyTorch refuses the case."""
        outputs = _repeatable(module, case.inputs)
        if outputs is None:
            return None
        widened = map_tensors(lambda x: x.double() if x.is_floating_point() else x, case.inputs)
        pairs = zip(outputs, _eager(_in_float64(module), widened) or outputs, strict=True)
        return cls(case, outputs, [_with_noise(each, best, precision) for each, best in pairs])

    def compare(self, actual: Sequence[Array]) -> Sequence[Comparison]:
        return [
            _as_returned(tolerance, right, given).compare("", right, given)
            for right, given, tolerance in zip(self.outputs, actual, self.tolerances, strict=True)
            if not (self.case.values_only and right.dtype == np.int64)
        ]


@dataclass
class Verdict:
    problem: str = ""
    """Empty if the graph passed."""
    wrong_on: Case | None = None
    """None if it did not get as far as giving values."""
    assumptions: list[str] = field(default_factory=list)
    cases: list[str] = field(default_factory=list)
    """Those in which it was right."""
    extremes: set[str] = field(default_factory=set)
    """The cases that `error` leaves out: at 1e25, an absolute error says nothing."""
    error: float = 0.0

    @classmethod
    def of(cls, results: Sequence[Sequence[Array] | str], wanted: Sequence[Expected]) -> "Verdict":
        """A result is the outputs, or else why there are none."""
        verdict, failed = cls(), set[str]()
        # A crash ends the results, and then the cases after it have not passed either.
        results = [*results, *["it was not reached"] * (len(wanted) - len(results))]
        for result, expected in zip(results, wanted, strict=False):
            case = expected.case
            if case.name in failed:
                continue
            problem, error = (result, 0.0) if isinstance(result, str) else expected.error_of(result)
            if not problem:
                verdict.cases += [case.name] * (case.name not in verdict.cases)
                if case.unless:
                    verdict.extremes.add(case.name)
                else:
                    verdict.error = max(verdict.error, error)
            elif case.unless:
                verdict.assumptions.append(case.unless)
                failed.add(case.name)
            else:
                return cls(problem, case)
        return verdict


def try_in_pytorch(module: fx.GraphModule, wanted: Sequence[Expected]) -> Verdict:
    """Much quicker than compiling, and enough to reject a rewrite that is wrong in itself."""
    results = [_eager(module, each.case.inputs) for each in wanted]
    return Verdict.of(["PyTorch cannot run it" if r is None else r for r in results], wanted)


def try_compiled(
    compiler: Compiler, graph: Any, wanted: Sequence[Expected], passed: Sequence[bool] | None = None
) -> Verdict:
    """`graph` is a module or a program. `passed` tells its arguments from its frozen inputs."""
    if not (wanted and compiler.can_run):
        return Verdict(compiler.refusal(graph))
    input_sets = [
        [to_numpy(x) for n, x in enumerate(each.case.inputs) if passed is None or passed[n]]
        for each in wanted
    ]
    results = compiler.run(graph, input_sets)
    return Verdict(results) if isinstance(results, str) else Verdict.of(results, wanted)


def coarsest_precision(module: fx.GraphModule) -> float:
    """The default tolerance of the coarsest floats that the graph computes with."""
    dtypes = {x.dtype for x in tensors_in([node.meta.get("val") for node in module.graph.nodes])}
    known = (torch.bfloat16, torch.float16, torch.float32)
    return max(
        (default_for(to_numpy(torch.empty(0, dtype=d)).dtype) for d in dtypes & {*known}),
        default=0.0,
    )


def _as_returned(tolerance: Tolerance, expected: Array, actual: Array) -> Tolerance:
    """A result that the pipeline narrows is only as exact as its new type."""
    if actual.dtype == expected.dtype:
        return tolerance
    narrowed = Tolerance.default(expected, default_for(actual.dtype))
    return Tolerance(max(tolerance.rtol, narrowed.rtol), max(tolerance.atol, narrowed.atol))


def _in_float64(module: fx.GraphModule) -> fx.GraphModule:
    return copy.deepcopy(module).double() if any(True for _ in module.buffers()) else module


def _eager(module: fx.GraphModule, inputs: Sequence[Any]) -> list[Array] | None:
    try:
        return [to_numpy(each) for each in evaluate(module, inputs) if each is not None]
    except Exception:
        return None


def _repeatable(module: fx.GraphModule, inputs: Sequence[Any]) -> list[Array] | None:
    """None also if the graph draws random numbers."""
    with torch.random.fork_rng(devices=()):
        before, outputs = torch.get_rng_state(), _eager(module, inputs)
        return outputs if torch.equal(before, torch.get_rng_state()) else None


def _with_noise(expected: Array, exact: Array, precision: float) -> Tolerance:
    """Where the op cancels or is ill-conditioned, PyTorch's own result is no better than this."""
    if not is_inexact(expected.dtype):
        return Tolerance(0.0, 0.0)
    wide, default = expected.astype(complex), Tolerance.default(expected, precision)
    if (sizes := np.abs(wide[np.isfinite(wide)])).size:
        # The default stops growing with the values, which here are huge on purpose.
        default = Tolerance(default.rtol, max(default.atol, default.rtol * float(np.median(sizes))))
    if exact.shape != expected.shape:
        return default
    with np.errstate(all="ignore"):
        noise = np.abs(wide - exact.astype(complex)) - default.rtol / _NOISE_TIMES * np.abs(wide)
    return Tolerance(
        default.rtol, max(default.atol, _NOISE_TIMES * noise[np.isfinite(noise)].max(initial=0))
    )
