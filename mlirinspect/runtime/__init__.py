"""What executes a lowered model."""

from mlirinspect.runtime.base import Executable, Execution, Runtime
from mlirinspect.runtime.jit.runtimes import PlainJit

__all__ = ["Executable", "Execution", "PlainJit", "Runtime"]
