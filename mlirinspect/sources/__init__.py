"""What users bring, a file or folder per kind."""

from mlirinspect.sources.base import Source
from mlirinspect.sources.kinds import resolve

__all__ = ["Source", "resolve"]
