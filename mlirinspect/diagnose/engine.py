"""Lends warm toolchains and a runtime to work on all cores, under one time budget."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

from mlirinspect.diagnose.toolchain_pool import ToolchainPool
from mlirinspect.process import Limits
from mlirinspect.process.machine import usable_cores
from mlirinspect.records.pipeline import Pass, Pipeline
from mlirinspect.runtime import Executable, Runtime, runtime_for
from mlirinspect.toolchain import Toolchain
from mlirinspect.toolchain.codegen.steps import is_codegen

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT_BUDGET = 300.0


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
        return self.runtime.last_stage in self.plan.stage_names and not self.runtime.obstacle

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
