"""Lowers many models, and ranks what blocks them. docs/guides/ci.md describes it."""

from mlirinspect.sweeps.baseline import Change
from mlirinspect.sweeps.driver import sweep
from mlirinspect.sweeps.ranking import RankedBlocker
from mlirinspect.sweeps.results import Cause, CheckResult, FixResult, Result
from mlirinspect.sweeps.stored import Sweep

__all__ = [
    "Cause",
    "Change",
    "CheckResult",
    "FixResult",
    "RankedBlocker",
    "Result",
    "Sweep",
    "sweep",
]
