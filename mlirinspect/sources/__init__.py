"""What users bring, a file per kind. Only this package imports torch, and only for a model."""

from mlirinspect.sources.base import Imported, Source
from mlirinspect.sources.earlier_run import EarlierRun
from mlirinspect.sources.resolve import resolve

__all__ = ["EarlierRun", "Imported", "Source", "resolve"]
