"""What users bring, a file per kind. Only this package imports torch, and only for a model."""

from mlirinspect.sources.base import History, Imported, Source
from mlirinspect.sources.earlier_run import WHEEL_RUNS, EarlierRun
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.sources.resolve import resolve

__all__ = ["WHEEL_RUNS", "EarlierRun", "History", "IRFile", "Imported", "Source", "resolve"]
