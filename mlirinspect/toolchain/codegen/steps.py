"""The steps past the LLVM dialect. Each takes the snapshot before it, so none sees a weight."""

import importlib.metadata
import time
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mlirinspect.errors import InputError, suggest
from mlirinspect.process import Limits
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.base import PassResult, error_failure
from mlirinspect.toolchain.bindings.toolchain import TASKS, result_of_death

_TASKS = "mlirinspect.toolchain.codegen.tasks"
_TARGET_OPTIONS = ("level", "triple", "cpu", "features")


class _CodegenStep(NamedTuple):
    """A step names the kinds of text that it reads and writes by their file suffixes."""

    task: str
    reads: str
    writes: str
    options: tuple[str, ...] = ()


_MLIR_PASS = _CodegenStep("", ".mlir", ".mlir")
_STEPS = {
    "translate-to-llvm-ir": _CodegenStep("translate", ".mlir", ".ll"),
    "optimize-llvm-ir": _CodegenStep("optimize", ".ll", ".ll", _TARGET_OPTIONS),
    "emit-asm": _CodegenStep("emit_asm", ".ll", ".s", _TARGET_OPTIONS),
}


class LlvmInUse(NamedTuple):
    package: str
    version: str


def is_codegen(each: Pass) -> bool:
    return each.name in _STEPS


def mlir_passes(passes: Iterable[Pass]) -> tuple[Pass, ...]:
    """Leave out the steps past the LLVM dialect, which no MLIR compiler runs."""
    return tuple(each for each in passes if not is_codegen(each))


def suffix_after(each: Pass) -> str:
    """Choose the file suffix for what the pass writes."""
    return _STEPS.get(each.name, _MLIR_PASS).writes


def check_codegen(passes: Iterable[Pass]) -> None:
    """Raise InputError unless each pass can read what the one before it writes."""
    suffix = ".mlir"
    for each in passes:
        step = _STEPS.get(each.name, _MLIR_PASS)
        if step.reads != suffix:
            raise InputError(
                f"'{each.name}' reads {step.reads} files, but would get a {suffix} file",
                f"A pipeline ends in {', '.join(_STEPS)}, in this order.",
            )
        suffix = step.writes
        for key, value in _options(each).items() if is_codegen(each) else ():
            if key not in step.options:
                message = f"the pass '{each.name}' has no option '{key}'"
                raise InputError(message, suggest(key, step.options))
            if key == "level" and value not in ("0", "1", "2", "3"):
                raise InputError(f"the level of '{each.name}' must be 0 to 3, not '{value}'")


class Codegen:
    """The steps past MLIR run in a worker of their own, whichever toolchain ran the passes."""

    def __init__(self) -> None:
        self.versions: dict[str, str] = {}
        """For each stage so far, this names the LLVM that did its work."""

    def steps(
        self, snapshot: str, passes: Sequence[Pass], limits: Limits
    ) -> Generator[PassResult, None, None]:
        """Yield each pass's result, up to a failure. A pass begins only when it is asked for."""
        with Worker(TASKS) as worker:
            for each in passes:
                result = self._run(worker, snapshot, each, limits)
                yield result
                if result.ir is None:
                    return
                snapshot = result.ir

    def _run(self, worker: Worker, text: str, each: Pass, limits: Limits) -> PassResult:
        start, task = time.perf_counter(), f"{_TASKS}:{_STEPS[each.name].task}"
        result = PassResult()
        try:
            for reply in worker.call(task, text, _options(each), limits=limits):
                if isinstance(reply, LlvmInUse):
                    package = f"{reply.package} {importlib.metadata.version(reply.package)}"
                    self.versions[each.stage] = f"LLVM {reply.version} of {package}"
                    start = time.perf_counter()
                else:
                    result = reply
        except WorkerDied as death:
            result = result_of_death(each, death, 0.0)
        # After the translation has refused a module, its binding reads a null pointer.
        if any(diagnostic.severity == "error" for diagnostic in result.diagnostics):
            failure = error_failure(each, result.diagnostics, from_verifier=False)
            result = replace(result, ir=None, failure=failure)
        return replace(result, seconds=time.perf_counter() - start)


def _options(each: Pass) -> dict[str, str]:
    pairs = (option.partition("=") for option in each.options)
    return {key: value.strip("{}\"'") for key, _, value in pairs}
