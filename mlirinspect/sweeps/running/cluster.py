"""A Dask cluster as a pool. Its scheduler hands the jobs of a dead worker to the others."""

import contextlib
import importlib.util
import logging
import time
from collections.abc import Iterator

from mlirinspect.errors import InputError, SetupError
from mlirinspect.progress import Progress
from mlirinspect.sweeps.running.parcels import Parcel, run_parcel
from mlirinspect.sweeps.running.pools import Delivery, Pool, remote_pool

_JOBS_PER_THREAD = 2
"""So that a worker's next job is there when it is done."""
_SECONDS_BETWEEN_COUNTS = 5
_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "1TB",  # A job holds its model's files.
}


@contextlib.contextmanager
def dask_pool(address: str, jobs: int | None, progress: Progress) -> Iterator[Pool]:
    if not importlib.util.find_spec("distributed"):
        raise SetupError("--scheduler needs Dask", "Install it: pip install 'mlirinspect[dask]'")
    import dask.config
    import distributed

    try:
        # A client that meets a malformed address takes a minute to give up.
        distributed.comm.get_address_host_port(address)
    except (ValueError, NotImplementedError):
        hint = "Write it as tcp://HOST:PORT."
        raise InputError(f"'{address}' is not the address of a scheduler", hint) from None
    with dask.config.set(_SETTINGS), _without_tracebacks():
        try:
            client = distributed.Client(address, set_as_default=False)
        except OSError:
            hint = "Check the address, and that `dask scheduler` runs there."
            raise SetupError(f"cannot reach a Dask scheduler at {address}", hint) from None
        threads, counted_at = 0, -float("inf")

        def capacity() -> int:
            nonlocal threads, counted_at
            if client.status != "running":
                raise lost_workers()
            if time.monotonic() > counted_at + _SECONDS_BETWEEN_COUNTS:
                threads, counted_at = sum(client.nthreads().values()), time.monotonic()
                if not threads:
                    progress.status(f"waiting for a worker to join {address}")
            return jobs or _JOBS_PER_THREAD * max(threads, 1)

        with client:
            yield remote_pool(client.get_executor(pure=False), capacity, lower_model)


@contextlib.contextmanager
def _without_tracebacks() -> Iterator[None]:
    """The client logs several when it loses its scheduler, which we report in a line."""
    logger = logging.getLogger("distributed.client")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def lost_workers() -> SetupError:
    hint = "Run the same command again to go on from here."
    return SetupError("the connection to the sweep's workers is lost", hint)


def lower_model(parcel: Parcel) -> Delivery:
    """Dask cannot interrupt a thread, so the job looks whether anybody still waits for it."""
    import distributed

    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    # Dask clears the folders of dead workers.
    return run_parcel(parcel, lambda: task.state == "cancelled", worker.local_directory)
