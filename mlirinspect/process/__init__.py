"""Child processes under limits, and how they ended."""

from mlirinspect.process.child import Child, Finished, LimitReached, Limits, run_program
from mlirinspect.process.ending import Ending
from mlirinspect.process.scratch import scratch_folder

__all__ = ["Child", "Ending", "Finished", "LimitReached", "Limits", "run_program", "scratch_folder"]
