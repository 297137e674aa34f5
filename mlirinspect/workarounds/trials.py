"""Puts graphs to the engine: does one lower, and does it give the values that it should?"""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import torch
from torch import fx
from torch_mlir.extras.fx_importer import FxImporter

from mlirinspect.diagnose.engine import Engine
from mlirinspect.errors import InputError
from mlirinspect.importing.verified import new_context
from mlirinspect.ir.arrays import Array
from mlirinspect.postconditions import run_checked
from mlirinspect.pytorch.export import quietly, with_own_graph
from mlirinspect.pytorch.importer import import_by_size
from mlirinspect.pytorch.modes.rounding import rounding_differently
from mlirinspect.pytorch.tensors import to_numpy
from mlirinspect.pytorch.weights import WeightHooks
from mlirinspect.records.failure import EXECUTION_STAGE
from mlirinspect.records.options import ImportOptions
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline import DECOMPOSING_PASS, Pass
from mlirinspect.records.pipeline.target import with_features
from mlirinspect.records.values import Rounding
from mlirinspect.reference.criterion import Criterion
from mlirinspect.reference.tolerance import default_for
from mlirinspect.toolchain import InvalidIR
from mlirinspect.toolchain.bindings.modules import save_bytecode
from mlirinspect.wording import first_line
from mlirinspect.workarounds.edge_cases import InputCase
from mlirinspect.workarounds.excerpts import evaluate
from mlirinspect.workarounds.rewrites.common import tensors_in

_LEGAL_OPS = "legal-ops"
_NARROWING_PASS = "tosa-narrow-i64-to-i32"
_SECONDS_FOR_AN_OP = 30.0


class Expected(NamedTuple):
    """What PyTorch gives in one case."""

    case: InputCase
    criterion: Criterion

    @classmethod
    def of_op(cls, module: fx.GraphModule, case: InputCase, precision: float) -> "Expected | None":
        """Return None if PyTorch refuses the case, or draws random numbers for it."""
        with torch.random.fork_rng(devices=()):
            before, outputs = torch.get_rng_state(), _eager(module, case.inputs)
            if outputs is None or not torch.equal(before, torch.get_rng_state()):
                return None

        def rerun(rounding: Rounding) -> list[Array]:
            with rounding_differently(rounding):
                return _eager(module, case.inputs) or []

        inputs = {str(n): to_numpy(x) for n, x in enumerate(case.inputs)}
        named = {str(n): each for n, each in enumerate(outputs)}
        indices = [n for n, each in named.items() if case.values_only and each.dtype == np.int64]
        return cls(case, Criterion(inputs, named, rerun, [precision] * len(named), ignored=indices))

    def error_of(self, actual: Sequence[Array]) -> tuple[str, float]:
        """Say what is wrong, if anything, and give the largest absolute error."""
        if len(actual) != len(outputs := self.criterion.outputs):
            return f"it gives {len(actual)} results, not {len(outputs)}", 0.0
        judgement = self.criterion.judge(self.criterion.with_signs(actual))
        if wrong := judgement.wrong:
            return f"on {self.case.name}, the result {wrong.summary}", 0.0
        return "", max((each.max_abs_error for each in judgement.comparisons), default=0.0)


@dataclass
class Verdict:
    problem: str = ""
    """The problem is empty if the graph passed."""
    wrong_on: InputCase | None = None
    """The graph was wrong in this case. It is None if the graph did not get as far as values."""
    unmet: dict[str, InputCase] = field(default_factory=dict)
    """Each of these extreme cases failed, and is filed under the assumption that rules it out."""
    cases: list[str] = field(default_factory=list)
    """The graph was right in these cases."""
    extremes: set[str] = field(default_factory=set)
    """`error` leaves these cases out: at 1e25, an absolute error says nothing."""
    error: float = 0.0

    @property
    def assumptions(self) -> list[str]:
        return list(self.unmet)

    @classmethod
    def of(cls, results: Sequence[Any], wanted: Sequence[Expected]) -> "Verdict":
        """Judge results as `Trials.results` gives them."""
        verdict, failed = cls(), set[str]()
        # A crash ends the results, and then the cases after it have not passed either.
        results = [*results, *["it was not reached"] * (len(wanted) - len(results))]
        for result, expected in zip(results, wanted, strict=False):
            case = expected.case
            if case.name in failed or result is None:
                continue
            problem, error = (result, 0.0) if isinstance(result, str) else expected.error_of(result)
            if not problem:
                verdict.cases += [case.name] * (case.name not in verdict.cases)
                if case.unless:
                    verdict.extremes.add(case.name)
                else:
                    verdict.error = max(verdict.error, error)
            elif case.unless:
                verdict.unmet.setdefault(case.unless, case)
                failed.add(case.name)
            else:
                return cls(problem, case)
        return verdict


def try_in_pytorch(module: fx.GraphModule, wanted: Sequence[Expected]) -> Verdict:
    """Try a rewrite in eager PyTorch. That is quick, and rejects one that is wrong in itself."""
    results = [_eager(module, each.case.inputs) for each in wanted]
    return Verdict.of(["PyTorch cannot run it" if r is None else r for r in results], wanted)


@dataclass(frozen=True)
class Trials:
    """A trial takes a graph module, an exported program, or one for each size."""

    engine: Engine
    importing: ImportOptions
    scratch: Path
    seconds_to_run: float
    """Generating the code of a whole model may take this long, and so may each call of it."""
    legal_ops: Collection[str] = ()
    """These ops are not decomposed, as with torch-mlir's `backend_legal_ops`."""
    more_features: Collection[str] = ()
    """The target of TOSA gets these profiles and extensions too."""

    @property
    def passes(self) -> list[Pass]:
        return [
            each.with_listed(_LEGAL_OPS, self.legal_ops) if each.name == DECOMPOSING_PASS else each
            for each in with_features(self.engine.plan, self.more_features).passes
        ]

    @property
    def decomposes(self) -> bool:
        return any(each.name == DECOMPOSING_PASS for each in self.engine.plan.passes)

    def with_legal_ops(self, ops: Collection[str]) -> "Trials":
        return replace(self, legal_ops=(*self.legal_ops, *ops))

    def refusal(self, graph: Any) -> str:
        """Say why the graph does not lower, or nothing if it does."""
        return self.refusal_of(self.imported(graph))

    def refusals(self, graphs: Iterable[Any]) -> list[str]:
        return self.engine.map(self.refusal_of, map(self.imported, graphs))

    def verdict(self, graph: Any, wanted: Sequence[Expected]) -> Verdict:
        if not (wanted and self.engine.can_run):
            return Verdict(self.refusal(graph))
        results = self.results(graph, [each.case.inputs for each in wanted])
        return Verdict(results) if isinstance(results, str) else Verdict.of(results, wanted)

    def results(self, graph: Any, input_sets: Sequence[Sequence[Any]]) -> list[Any] | str:
        """Give the outputs for each set of inputs, or why it crashed. Or say why nothing ran.

        If the pipeline narrows all integers to 32 bits, a set that needs more gives None. So does
        one with subnormal numbers, if the runtime flushes those to zero whatever the graph.
        """
        imported, results = self.imported(graph), list[Any]()
        if imported.problem:
            return imported.problem
        has_64_bits = all(each.name != _NARROWING_PASS for each in self.passes)
        flushes = self.engine.runtime.flushes_subnormals
        try:
            with self.engine.compiled(imported.file, self.passes, imported.seconds) as executable:
                for inputs in input_sets:
                    arrays = list(map(to_numpy, inputs))
                    is_flushed = flushes and any(map(_has_subnormals, inputs))
                    if is_flushed or not (has_64_bits or all(map(_fits_32_bits, arrays))):
                        results.append(None)
                        continue
                    ended = executable(arrays)
                    if ended.failure and ended.failure.stage != EXECUTION_STAGE:
                        return ended.failure.brief
                    results.append(ended.failure.brief if ended.failure else ended.outputs)
                    if ended.failure:
                        break
        except InputError as refusal:
            return refusal.message
        finally:
            imported.file.unlink()
        return results

    def refusal_of(self, imported: "ImportedGraph") -> str:
        limits = self.engine.limits
        limits = replace(limits, seconds=min(imported.seconds / 3, limits.seconds))
        if imported.problem:
            return imported.problem
        try:
            with self.engine.borrow() as toolchain:
                failure = run_checked(toolchain, imported.file, self.passes, limits).failure
        except InvalidIR as invalid:
            return f"the importer makes invalid IR: {invalid.error.message}"
        finally:
            imported.file.unlink()
        return failure.brief if failure else ""

    def imported(self, graph: Any) -> "ImportedGraph":
        self.engine.check_budget()
        file = self.scratch / uuid4().hex
        if not isinstance(graph, fx.GraphModule):
            by_size = graph if isinstance(graph, Mapping) else {None: graph}
            copies = {size: with_own_graph(each) for size, each in by_size.items()}
            made = import_by_size(copies, file, self.importing)
            problem = made.failure.brief if made.failure else ""
            return ImportedGraph(file, self.seconds_to_run, problem, made.provenance.origins)
        importer = FxImporter(context=new_context(), hooks=WeightHooks())
        try:
            with quietly():
                importer.import_stateless_graph(copy.deepcopy(graph).graph)
            importer.module.operation.verify()
        except Exception as error:
            return ImportedGraph(file, 0, f"the importer refuses it: {first_line(error)}")
        save_bytecode(importer.module, file)
        return ImportedGraph(file, _SECONDS_FOR_AN_OP + len(graph.graph.nodes) / 3)


class ImportedGraph(NamedTuple):
    file: Path
    seconds: float
    problem: str = ""
    origins: Sequence[Origin] = ()


def coarsest_precision(module: fx.GraphModule) -> float:
    """Return the default tolerance of the coarsest floats that the graph computes with."""
    dtypes = {x.dtype for x in tensors_in([node.meta.get("val") for node in module.graph.nodes])}
    known = dtypes & {torch.bfloat16, torch.float16, torch.float32}
    return max((default_for(to_numpy(torch.empty(0, dtype=d)).dtype) for d in known), default=0.0)


def _fits_32_bits(array: Array) -> bool:
    return array.dtype != np.int64 or np.array_equal(array, array.astype(np.int32))


def _has_subnormals(x: Any) -> bool:
    """Whatever its type, a float may be computed in 32 bits."""
    if not (isinstance(x, torch.Tensor) and x.is_floating_point() and x.itemsize > 1):
        return False
    return bool(((x != 0) & (x.double().abs() < torch.finfo(torch.float32).tiny)).any())


def _eager(module: fx.GraphModule, inputs: Sequence[Any]) -> list[Array] | None:
    try:
        return [to_numpy(each) for each in evaluate(module, inputs) if each is not None]
    except Exception:
        return None
