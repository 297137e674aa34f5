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
"""Each thread gets a job in advance, so that the next is there when it is done."""
_SECONDS_BETWEEN_COUNTS = 5
_GO_ON = "Run the same command again to go on from here."
_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "1TB",  # A job holds its model's files.
}


@contextlib.contextmanager
def dask_pool(
    address: str, jobs: int | None, patience: float, progress: Progress
) -> Iterator[Pool]:
    """`patience` is how many seconds on end the scheduler may be without a worker."""
    if not importlib.util.find_spec("distributed"):
        raise SetupError("--scheduler needs Dask", "Install it with: pip install distributed")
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
        deadline: float | None = None

        def capacity() -> int:
            nonlocal threads, counted_at, deadline
            if client.status != "running":
                raise lost_workers()
            now = time.monotonic()
            if deadline or now > counted_at + _SECONDS_BETWEEN_COUNTS:
                threads, counted_at = sum(client.nthreads().values()), now
                if threads:
                    deadline = None
                elif not deadline:
                    deadline = now + patience
                    progress.note(f"{address} has no worker: waiting up to {patience:g} s for one")
                elif now > deadline:
                    raise SetupError(
                        f"the Dask scheduler at {address} has had no worker for {patience:g} s",
                        f"Start one with `dask worker {address}`, or raise --worker-timeout. "
                        + _GO_ON,
                    )
            return jobs or _JOBS_PER_THREAD * max(threads, 1)

        with client:
            yield remote_pool(client.get_executor(pure=False), capacity, lower_model)


@contextlib.contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Silence the client's tracebacks when it loses its scheduler, which we report in a line."""
    logger = logging.getLogger("distributed.client")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def lost_workers() -> SetupError:
    return SetupError("the connection to the sweep's workers is lost", _GO_ON)


def lower_model(parcel: Parcel) -> Delivery:
    """Dask cannot interrupt a thread, so the job looks whether anybody still waits for it."""
    import distributed

    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    # Dask clears the folders of dead workers.
    return run_parcel(parcel, lambda: task.state == "cancelled", worker.local_directory)
