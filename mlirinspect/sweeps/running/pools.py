"""Where jobs run. Each pool is a `concurrent.futures.Executor`, and a way to hand it a job."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from mlirinspect.process.machine import usable_cores, usable_memory
from mlirinspect.records.options import Options
from mlirinspect.sweeps.results import Result
from mlirinspect.sweeps.running.job import Job, run_job
from mlirinspect.sweeps.running.parcels import Parcel, run_parcel, wrap

Delivery = tuple[list[Result], bytes | None]
"""A delivery has a job's results and its packed runs, unless those are in its folder already."""

_BYTES_PER_JOB = 4 << 30


@dataclass(frozen=True)
class Pool:
    submit: Callable[[Job, Path], Future[Delivery]]
    capacity: Callable[[], int]
    """This many jobs should be under way. More would only hold their files in memory."""


@contextlib.contextmanager
def local_pool(jobs: int | None, models: int) -> Iterator[Pool]:
    """A thread watches each run's process.

    A ProcessPoolExecutor would lose all its jobs when one dies, and it needs either fork or a
    guard in the caller's `__main__`.
    """
    cores = usable_cores()
    roomy = max(min(cores, usable_memory() // _BYTES_PER_JOB), 1)
    workers = max(min(jobs or roomy, models), 1)
    experiments = max((jobs or cores) // workers, 1)
    stop = threading.Event()

    def work(job: Job, runs: Path) -> Delivery:
        return run_job(_with_experiments(job, experiments), runs, stop.is_set), None

    with ThreadPoolExecutor(workers) as executor:
        try:
            yield Pool(lambda job, runs: executor.submit(work, job, runs), lambda: workers)
        finally:
            stop.set()


def remote_pool(
    executor: Executor,
    capacity: Callable[[], int],
    work: Callable[[Parcel], Delivery] = run_parcel,
) -> Pool:
    """Make a pool of any executor, on whatever machine. A job takes its files along."""
    return Pool(lambda job, _: executor.submit(work, wrap(_with_experiments(job, 1))), capacity)


def _with_experiments(job: Job, at_a_time: int) -> Job:
    return replace(job, model=job.model.with_options(Options(jobs=at_a_time)))
