"""What users bring, a file or folder per kind."""

from mlirinspect.sources.base import Source
from mlirinspect.sources.earlier_run import EarlierRun
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.sources.kinds import resolve
from mlirinspect.sources.model import ModelSource

__all__ = ["EarlierRun", "IRFile", "ModelSource", "Source", "resolve"]
