"""Child processes under limits, and how they ended."""

from mlirinspect.process.child import Child, Finished, LimitReached, Limits, run_program
from mlirinspect.process.ending import Ending

__all__ = ["Child", "Ending", "Finished", "LimitReached", "Limits", "run_program"]
