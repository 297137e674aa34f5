"""The user's pipeline, as the search sees it: it takes graphs, and answers in a few words."""

import contextlib
import copy
import math
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch_mlir.extras.fx_importer import FxImporter

from mlirinspect.diagnose.experiments import OutOfTime
from mlirinspect.errors import InputError
from mlirinspect.importing.verified import new_context
from mlirinspect.ir.arrays import Array
from mlirinspect.postconditions import run_checked
from mlirinspect.process import Limits
from mlirinspect.pytorch.export import quietly, with_own_graph
from mlirinspect.pytorch.importer import import_program
from mlirinspect.pytorch.weights import WeightHooks
from mlirinspect.records.failure import EXECUTION_STAGE, JIT_STAGE, Failure
from mlirinspect.records.options import ImportOptions
from mlirinspect.records.pipeline import DECOMPOSING_PASS, LLVM_STAGE, Pass
from mlirinspect.toolchain import InvalidIR, Toolchain
from mlirinspect.toolchain.bindings.modules import save_bytecode
from mlirinspect.toolchain.execution.executor import Executor
from mlirinspect.wording import first_line

LEGAL_OPS = "legal-ops"
_SECONDS_FOR_AN_OP = 10.0


class CannotRun(Exception):
    """A whole model lowers, but it takes too long or too much memory, or cannot be called."""


class Budget:
    """The time for trials of single ops. Those of the whole model have their own limits."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, math.inf

    def start(self) -> None:
        self._deadline = time.monotonic() + self._seconds

    def check(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        left, self._deadline = self._deadline - time.monotonic(), math.inf
        try:
            yield
        finally:
            self._deadline = time.monotonic() + left


@dataclass(frozen=True)
class Compiler:
    toolchain: Toolchain
    executor: Executor
    passes: tuple[Pass, ...]
    importing: ImportOptions
    limits: Limits
    scratch: Path
    seconds_to_run: float
    """For LLVM's JIT compiler over a whole model, and again for each call of it."""
    budget: Budget
    may_hang: bool = True
    """If so a whole model is first only lowered, which has a shorter limit than running it."""

    @property
    def can_run(self) -> bool:
        return any(each.stage == LLVM_STAGE for each in self.passes)

    @property
    def decomposes(self) -> bool:
        return any(each.name == DECOMPOSING_PASS for each in self.passes)

    def with_legal_ops(self, ops: Collection[str]) -> "Compiler":
        """As torch-mlir's `backend_legal_ops`: these, too, are not decomposed."""
        passes = (
            _with_legal(each, ops) if ops and each.name == DECOMPOSING_PASS else each
            for each in self.passes
        )
        return replace(self, passes=tuple(passes))

    def refusal(self, graph: Any) -> str:
        """Why a graph module or a program does not lower. Empty if it does."""
        return self._import(graph) or self._lower(graph)

    def _lower(self, graph: Any) -> str:
        try:
            return _words(
                run_checked(self.toolchain, self._file, self.passes, self._limits(graph)).failure
            )
        except InvalidIR as invalid:
            return f"the importer makes invalid IR: {invalid.error.message}"

    def run(
        self, graph: Any, input_sets: Sequence[Sequence[Array]]
    ) -> list[Sequence[Array] | str] | str:
        """For each set the outputs, or why there are none. If it does not lower, only why."""
        if problem := self._import(graph):
            return problem
        is_whole = isinstance(graph, torch.export.ExportedProgram)
        if is_whole and self.may_hang and (problem := self._lower(graph)):
            return problem
        seconds = self.seconds_to_run if is_whole else 3 * self._limits(graph).seconds
        try:
            executions = self.executor.run_each(self._file, self.passes, input_sets, seconds)
        except InputError as refusal:
            if is_whole:
                raise CannotRun(refusal.message) from None
            return refusal.message
        last = executions[-1].failure
        if (
            is_whole
            and last
            and last.kind.is_runaway
            and last.stage in (JIT_STAGE, EXECUTION_STAGE)
        ):
            raise CannotRun(last.brief)
        if (failure := executions[0].failure) and failure.stage != EXECUTION_STAGE:
            return _words(failure)
        return [_words(each.failure) or each.outputs or () for each in executions]

    @property
    def _file(self) -> Path:
        return self.scratch / "trial.mlirbc"

    def _limits(self, graph: Any) -> Limits:
        if isinstance(graph, torch.export.ExportedProgram):
            return self.limits
        seconds = _SECONDS_FOR_AN_OP + len(graph.graph.nodes) / 10
        return replace(self.limits, seconds=min(seconds, self.limits.seconds))

    def _import(self, graph: Any) -> str:
        self.budget.check()
        if isinstance(graph, torch.export.ExportedProgram):
            return _words(import_program(with_own_graph(graph), self._file, self.importing).failure)
        importer = FxImporter(context=new_context(), hooks=WeightHooks())
        try:
            with quietly():
                importer.import_stateless_graph(copy.deepcopy(graph).graph)
            importer.module.operation.verify()
        except Exception as error:
            return f"the importer refuses it: {first_line(error)}"
        save_bytecode(importer.module, self._file)
        return ""


def _with_legal(decomposing: Pass, ops: Collection[str]) -> Pass:
    options = dict(each.partition("=")[::2] for each in decomposing.options)
    legal = {*options.get(LEGAL_OPS, "").strip("{}").split(","), *ops} - {""}
    return decomposing.with_option(LEGAL_OPS, f"{{{','.join(sorted(legal))}}}")


def _words(failure: Failure | None) -> str:
    return failure.brief if failure else ""
