"""What executes a lowered model."""

from mlirinspect.records.pipeline import Pipeline
from mlirinspect.runtime.base import Executable, Execution, Runtime
from mlirinspect.runtime.iree.runtime import IreeRuntime
from mlirinspect.runtime.jit.runtimes import LibraryJit, PlainJit
from mlirinspect.toolchain import Toolchain
from mlirinspect.toolchain.iree.toolchain import Iree

__all__ = ["Executable", "Execution", "LibraryJit", "PlainJit", "Runtime", "runtime_for"]


def runtime_for(plan: Pipeline, toolchain: Toolchain) -> Runtime:
    if isinstance(toolchain, Iree) and plan.has_phases:
        return IreeRuntime(plan, toolchain)
    return LibraryJit() if LibraryJit.suits(plan, toolchain) else PlainJit()
