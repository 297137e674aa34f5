"""Diffs, rewrites and lineage: pure functions of stored snapshots, which need no compiler."""

from mlirinspect.compare.diff import Diff
from mlirinspect.compare.history import History
from mlirinspect.compare.lineage import Lineage, TracedOp, TracedStep
from mlirinspect.compare.rewrites import Count, Rewrite, Summary, summarise
from mlirinspect.compare.rows import Row, RowChange
from mlirinspect.compare.runs import RunComparison, StepPair
from mlirinspect.compare.words import WordSpan

__all__ = [
    "Count",
    "Diff",
    "History",
    "Lineage",
    "Rewrite",
    "Row",
    "RowChange",
    "RunComparison",
    "StepPair",
    "Summary",
    "TracedOp",
    "TracedStep",
    "WordSpan",
    "summarise",
]
