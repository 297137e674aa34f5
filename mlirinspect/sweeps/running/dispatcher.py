"""Keeps a pool busy, and stores each result as it comes in."""

import contextlib
import shutil
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import replace
from pathlib import Path

from mlirinspect.progress import Progress
from mlirinspect.records.origin import with_public_paths
from mlirinspect.run.files import timestamp
from mlirinspect.sweeps.baseline import compare
from mlirinspect.sweeps.folder import SweepFolder
from mlirinspect.sweeps.results import Result, errored
from mlirinspect.sweeps.running.cluster import lost_workers
from mlirinspect.sweeps.running.job import Job
from mlirinspect.sweeps.running.parcels import unpack
from mlirinspect.sweeps.running.pools import Delivery, Pool
from mlirinspect.sweeps.stored import FORMAT, VERSION, Record, Sweep

_SECONDS_BETWEEN_INDEXES = 30
_SECONDS_BETWEEN_LOOKS = 1


class Dispatcher:
    def __init__(
        self,
        name: str,
        folder: SweepFolder,
        jobs: Sequence[Job],
        baseline: Sweep | None,
        *,
        force: bool,
    ) -> None:
        self._name = name
        self._folder = folder
        self._baseline = baseline
        self._force = force
        finished = {} if force else folder.finished(fix=any(job.fix for job in jobs))
        self.results = {
            each.fingerprint: finished.get(each.fingerprint, each)
            for job in jobs
            for each in job.pending
        }
        self.done = sum(each in finished for each in self.results)
        self.todo = deque(left for job in jobs if (left := self._left_of(job)).pending)
        self._index_due = 0.0

    def carry_out(
        self, pool: Pool, progress: Progress, on_result: Callable[[Result], None]
    ) -> None:
        self.publish()
        if self._force:
            self._folder.forget()
        running: dict[Future[Delivery], Job] = {}
        shown = ""
        try:
            while self.todo or running:
                capacity = pool.capacity()
                if self.todo and len(running) < capacity:
                    job = self.todo.popleft()
                    running[self._submit(pool, job)] = job
                    continue
                names = ", ".join(job.model.name for job in list(running.values())[:3])
                if names != shown:
                    progress.status(f"lowering {names}", self.done, len(self.results))
                    shown = names
                for future in wait(running, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                    for result in self._receive(running.pop(future), future):
                        on_result(result)
        except BaseException:
            for future in running:
                future.cancel()
            with contextlib.suppress(OSError):
                self.publish()
            raise

    def publish(self) -> Sweep:
        began, results = time.monotonic(), tuple(self.results.values())
        earlier = self._baseline
        against = f"{earlier.name} of {earlier.record.created}" if earlier else None
        changes = compare(earlier.results, results) if earlier else ()
        record = Record(FORMAT, VERSION, self._name, timestamp(), results, against, changes)
        sweep = self._folder.publish(record)
        # The index of thousands of runs takes seconds, in which no job is handed out.
        self._index_due = began + max(_SECONDS_BETWEEN_INDEXES, 20 * (time.monotonic() - began))
        return sweep

    def _left_of(self, job: Job) -> Job:
        left = [
            (pipeline, each)
            for pipeline, each in zip(job.model.pipelines, job.pending, strict=True)
            if self.results[each.fingerprint].status == "pending"
        ]
        model = replace(job.model, pipelines=tuple(pipeline for pipeline, _ in left))
        return replace(job, model=model, pending=tuple(each for _, each in left))

    def _runs_of(self, job: Job) -> Path:
        return self._folder.work.absolute() / job.model.name

    def _submit(self, pool: Pool, job: Job) -> Future[Delivery]:
        try:
            return pool.submit(job, self._runs_of(job))
        except (OSError, BrokenExecutor) as error:
            refused: Future[Delivery] = Future()
            refused.set_exception(error)
            return refused

    def _receive(self, job: Job, future: Future[Delivery]) -> list[Result]:
        runs = self._runs_of(job)
        if future.cancelled() or isinstance(future.exception(), BrokenExecutor):
            raise lost_workers()
        if error := future.exception():
            why = with_public_paths(f"its worker failed with {type(error).__name__}: {error}")
            results = [errored(each, why) for each in job.pending]
            shutil.rmtree(runs, ignore_errors=True)
        else:
            results, packed = future.result()
            if packed:
                unpack(packed, runs)
        stored = [self._folder.add(each, runs / str(n)) for n, each in enumerate(results)]
        shutil.rmtree(runs, ignore_errors=True)
        self.results.update({each.fingerprint: each for each in stored})
        self.done += len(stored)
        if time.monotonic() > self._index_due:
            self.publish()
        return stored
