"""How a process ended."""

import re
import signal
from dataclasses import dataclass

from mlirinspect.records.failure import Kind

_FIRST_WINDOWS_EXCEPTION = 0xC0000000
_OUT_OF_MEMORY = re.compile(r"out of memory|bad_alloc|Allocation failed")


@dataclass(frozen=True)
class Ending:
    description: str
    kind: Kind | None = None
    """The kind is a crash, a timeout or memory, or None if the process exited of its own accord."""
    status: int | None = None
    signal: str | None = None

    @classmethod
    def from_status(cls, status: int, output: str = "") -> "Ending":
        """Interpret an exit status as `subprocess` gives it, and the last words of the process."""
        if 0 <= status < _FIRST_WINDOWS_EXCEPTION:
            return cls(f"exited with status {status}", status=status)
        name = _signal_name(status)
        if _OUT_OF_MEMORY.search(output):
            return cls(f"ran out of memory ({name})", Kind.MEMORY, status, name)
        return cls(f"crashed with {name}", Kind.CRASH, status, name)


def _signal_name(status: int) -> str:
    if status > 0:
        return f"exception {status:#x}"
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"signal {-status}"
