"""What executes a lowered model."""

from mlirinspect.records.pipeline import Pipeline
from mlirinspect.runtime.base import Executable, Execution, Runtime
from mlirinspect.runtime.jit.runtimes import LibraryJit, PlainJit
from mlirinspect.toolchain import Toolchain

__all__ = ["Executable", "Execution", "LibraryJit", "PlainJit", "Runtime", "runtime_for"]


def runtime_for(plan: Pipeline, toolchain: Toolchain) -> Runtime:
    return LibraryJit() if LibraryJit.suits(plan, toolchain) else PlainJit()
