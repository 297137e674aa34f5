"""What users bring, a file per kind. Only this package imports torch, and only for a model."""

from mlirinspect.sources.base import Imported, LoggedPasses, Source
from mlirinspect.sources.earlier_run import EarlierRun
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.sources.model import ModelSource
from mlirinspect.sources.resolve import resolve

__all__ = ["EarlierRun", "IRFile", "Imported", "LoggedPasses", "ModelSource", "Source", "resolve"]
