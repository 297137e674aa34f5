"""Runs experiments: on warm toolchains, on all cores, under a time budget."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from mlirinspect.diagnose.case import same_failure
from mlirinspect.diagnose.toolchain_pool import ToolchainPool
from mlirinspect.ir.generic import parse_generic
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module
from mlirinspect.ir.printer import print_generic
from mlirinspect.postconditions import run_checked
from mlirinspect.process import Limits
from mlirinspect.process.machine import usable_cores
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import Pass, Pipeline
from mlirinspect.run.lowering import Lowering
from mlirinspect.runtime import Executable, Runtime, runtime_for
from mlirinspect.toolchain import Form, InvalidIR, Outcome, Toolchain
from mlirinspect.toolchain.codegen.steps import is_codegen
from mlirinspect.toolchain.listening.trace import PassTrace

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT_BUDGET = 300.0
_LEAST_SECONDS = 1.0
_LEAST_SECONDS_PER_OP = 1e-4
_HEALTHY_TIMES = 30
"""A pass that takes this many times as long as the slowest healthy one is taken to hang."""
_FEW_OPS = 500
_CHARACTERS_PER_OP = 100
_MARGIN = 3
"""Any experiment gets this many times what a pass was seen to need, were it only to fail."""
_PATIENCE_WHEN_FRESH = 2
_PATIENCE_WHEN_LISTENING = 10
_PATIENCE_WITH_A_NEW_HANG = 10


class OutOfTime(Exception):
    """The budget is spent, or the user interrupted."""


class Engine:
    """The toolchains, the runtime and the budget that `pin`, `check` and `fix` all work with."""

    def __init__(
        self,
        plan: Pipeline,
        toolchain: Toolchain,
        limits: Limits,
        jobs: int | None = None,
        budget: float | None = None,
    ) -> None:
        stages = (each for each in plan.stages if not any(map(is_codegen, each.passes)))
        self.plan = replace(plan, stages=tuple(stages))
        """These are the run's stages, as far as they are MLIR."""
        self.toolchain = toolchain
        """Ask this one only what starts no process, such as `native_opt`, or else `borrow` one."""
        self.limits = limits
        self.budget = budget or DEFAULT_BUDGET
        jobs = jobs or usable_cores()
        self._pool = ToolchainPool(toolchain, jobs)
        self._local = threading.local()
        self._threads = ThreadPoolExecutor(jobs, initializer=self._mark_thread)
        self._closed = False
        self.renew_budget()

    @cached_property
    def runtime(self) -> Runtime:
        with self._pool.borrow() as toolchain:
            return runtime_for(self.plan, toolchain)

    @property
    def can_run(self) -> bool:
        return self.runtime.last_stage in self.plan.stage_names

    @property
    def out_of_budget(self) -> str:
        return f"the budget of {self.budget:g} s ran out"

    def renew_budget(self) -> None:
        self._deadline = time.monotonic() + self.budget

    def check_budget(self) -> None:
        is_late = time.monotonic() > self._deadline and not hasattr(self._local, "off_budget")
        if is_late or self._closed:
            raise OutOfTime

    @contextlib.contextmanager
    def off_budget(self) -> Iterator[None]:
        """Experiments in this block are neither stopped by the budget nor counted against it."""
        self._local.off_budget, start = True, time.monotonic()
        try:
            yield
        finally:
            del self._local.off_budget
            if not hasattr(self._local, "in_pool"):
                self._deadline += time.monotonic() - start

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Items are taken one by one on this thread, while the pool is at work on earlier ones."""
        if (isinstance(items, Sized) and len(items) < 2) or hasattr(self._local, "in_pool"):
            return [task(item) for item in items]
        return list(self._threads.map(task, items))

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Toolchain]:
        with self._pool.borrow() as toolchain:
            self.check_budget()
            yield toolchain

    @contextlib.contextmanager
    def compiled(
        self, source: Path | str, passes: Sequence[Pass] | None = None, seconds: float = 0
    ) -> Iterator[Executable]:
        """`seconds` limits generating the code, and again each call of it."""
        runtime, passes = self.runtime, self.plan.passes if passes is None else passes
        seconds = seconds or self.limits.seconds
        limits = replace(self.limits, seconds=min(seconds, self.limits.seconds))
        with (
            self.borrow() as toolchain,
            runtime.compile(toolchain, source, passes, limits, seconds) as executable,
        ):
            yield executable

    def _mark_thread(self) -> None:
        self._local.in_pool = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, interrupted: object, *_: object) -> None:
        self._closed = True
        clones = self._pool.clones
        for each in (*clones, self.toolchain) if interrupted else clones:
            each.close()
        self._threads.shutdown(cancel_futures=True)


class Experiments(Engine):
    """An experiment depends on its IR and passes alone, so any job count gives one result."""

    def __init__(
        self,
        lowering: Lowering,
        toolchain: Toolchain,
        jobs: int | None = None,
        budget: float | None = None,
        *,
        listens: bool = True,
    ) -> None:
        plan = lowering.manifest.plan or Pipeline("none", ())
        super().__init__(plan, toolchain, Limits.of(lowering.manifest.options), jobs, budget)
        self.listens = listens
        """Blockers get their reasons only if this is set."""
        self.lowering = lowering
        self._known: dict[tuple[str, tuple[Pass, ...]], Outcome | None] = {}
        # Short runs are mostly fixed costs, which say nothing about the time for an op.
        rates = (
            step.seconds / max(step.ops, _FEW_OPS) for step in lowering.steps if not step.failed
        )
        self._seconds_per_op = max([_LEAST_SECONDS_PER_OP, *rates])
        hung = lowering.failure and lowering.failure.kind.is_runaway
        timed = (s.seconds for s in lowering.steps if (not hung if s.failed else s.ops <= _FEW_OPS))
        self._least_seconds = _LEAST_SECONDS + _MARGIN * max(timed, default=0)

    def run(self, ir: Module | str, passes: Sequence[Pass]) -> Outcome | None:
        """Tell how the passes end on this IR, or None if it is not valid."""
        key = _text(ir), tuple(passes)
        if key not in self._known:
            self._known[key] = self._ask(*key)
        return self._known[key]

    def run_patiently(self, module: Module, passes: Sequence[Pass]) -> Outcome | None:
        """A pass that the lowering never timed gets longer here before it is said to hang."""
        outcome, known = self.run(module, passes), self.lowering.failure
        failure = outcome.failure if outcome else None
        if (
            not failure
            or failure.kind is not Kind.TIMEOUT
            or (known and same_failure(failure, known))
        ):
            return outcome
        text, start = print_generic(module), time.monotonic()
        outcome = self._ask(text, passes, patience=_PATIENCE_WITH_A_NEW_HANG)
        if not (outcome and same_failure(outcome.failure, failure)):
            self._least_seconds += _MARGIN * (time.monotonic() - start)
            self._known.clear()
        self._known[text, tuple(passes)] = outcome
        return outcome

    def failure(self, ir: Module | str, passes: Sequence[Pass]) -> Failure | None:
        outcome = self.run(ir, passes)
        return outcome.failure if outcome else None

    def lowers(self, ir: Module | str, passes: Sequence[Pass]) -> bool:
        outcome = self.run(ir, passes)
        return bool(outcome and not outcome.failure)

    def replay(self, text: str, passes: Sequence[Pass]) -> Outcome | None:
        """Run the passes in a fresh process, and take nothing from the cache."""
        return self._ask(text, passes, fresh=True, patience=_PATIENCE_WHEN_FRESH)

    def source(self, passes: Sequence[Pass] = (), form: Form = Form.GENERIC) -> Graph:
        """Read the lowering's source, after passes that are known to succeed on it."""
        with self.borrow() as toolchain:
            outcome = toolchain.run(self.lowering.source_file, passes, self.limits, form=form)
        return Graph(parse_generic(outcome.ir or ""))

    def lower(self, module: Module, passes: Sequence[Pass]) -> Module | None:
        """Return the IR after the passes, with its origins, or None if they fail."""
        if not passes:
            return module
        outcome = self._ask(print_generic(module, locations=True), passes, form=Form.GENERIC)
        return parse_generic(outcome.ir) if outcome and outcome.ir else None

    def custom_syntax(self, module: Module) -> str | None:
        outcome = self._ask(print_generic(module), (), form=Form.PLAIN)
        return outcome.ir if outcome else None

    def listen(self, module: Module, passes: Sequence[Pass]) -> list[PassTrace]:
        """Trace what the patterns of each pass do. No verdict may rest on it."""
        text = print_generic(module)
        with contextlib.suppress(InvalidIR), self.borrow() as toolchain:
            return toolchain.listen(text, passes, self.limits_for(text, _PATIENCE_WHEN_LISTENING))
        return []

    def limits_for(self, text: str, patience: float = 1) -> Limits:
        healthy = self._seconds_per_op * max(text.count("\n"), len(text) / _CHARACTERS_PER_OP)
        seconds = self._least_seconds + _HEALTHY_TIMES * healthy
        return replace(self.limits, seconds=min(seconds * patience, self.limits.seconds))

    def _ask(
        self,
        text: str,
        passes: Sequence[Pass],
        *,
        form: Form | None = None,
        fresh: bool = False,
        patience: float = 1,
    ) -> Outcome | None:
        limits = self.limits_for(text, patience)
        try:
            with self.borrow() as toolchain:
                outcome = run_checked(toolchain, text, passes, limits, form=form, fresh=fresh)
        except InvalidIR:
            outcome = None
        if self._closed:
            # Closing killed the worker, which is no finding about the IR.
            raise OutOfTime
        return outcome


def _text(ir: Module | str) -> str:
    return ir if isinstance(ir, str) else print_generic(ir)
