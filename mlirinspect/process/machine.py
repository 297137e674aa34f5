"""How much of the machine we may use. In a container or under `taskset` that is not all of it."""

import math
from functools import cache

import psutil

# proclimits is imported where it is used, so that a command that starts no child does not wait.


@cache
def usable_cores() -> int:
    """Count the cores in our affinity mask, or those that the cgroup's quota pays for if fewer."""
    import proclimits

    own = psutil.Process()
    # macOS has no affinity.
    cores = len(own.cpu_affinity()) if hasattr(own, "cpu_affinity") else psutil.cpu_count() or 1
    return min(cores, math.ceil(proclimits.get_cpu_limit() or cores))


@cache
def usable_memory() -> int:
    """Return the cgroup's memory limit in bytes, or else all that the machine has."""
    import proclimits

    budget = proclimits.get_memory_budget()
    return budget.limit if budget else psutil.virtual_memory().total
