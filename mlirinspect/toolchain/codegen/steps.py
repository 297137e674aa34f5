"""The steps past the LLVM dialect. Each takes the snapshot before it, so none sees a weight."""

import importlib.metadata
import time
from collections.abc import Generator, Iterable, Sequence

from mlirinspect.errors import InputError, suggest
from mlirinspect.process import Limits
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.base import PassResult, death_failure, error_failure

_TASKS = "mlirinspect.toolchain.codegen.tasks"
_TARGET_OPTIONS = ("level", "triple", "cpu", "features")
# By pass: its task, the suffixes of what it reads and writes, and its options.
_STEPS = {
    "translate-to-llvm-ir": ("translate", ".mlir", ".ll", ()),
    "optimize-llvm-ir": ("optimize", ".ll", ".ll", _TARGET_OPTIONS),
    "emit-asm": ("emit_asm", ".ll", ".s", _TARGET_OPTIONS),
}


def is_codegen(each: Pass) -> bool:
    return each.name in _STEPS


def mlir_passes(passes: Iterable[Pass]) -> tuple[Pass, ...]:
    """Those that a `Toolchain` can run."""
    return tuple(each for each in passes if not is_codegen(each))


def suffix_after(each: Pass) -> str:
    """The suffix of a file that holds what the pass writes."""
    return _STEPS[each.name][2] if is_codegen(each) else ".mlir"


def check_codegen(passes: Iterable[Pass]) -> None:
    """Raise InputError unless each pass can read what the one before it writes."""
    suffix = ".mlir"
    for each in passes:
        _, reads, _, known = _STEPS.get(each.name, ("", ".mlir", "", ()))
        if reads != suffix:
            raise InputError(
                f"'{each.name}' reads {reads} files, but would get a {suffix} file",
                f"A pipeline ends in {', '.join(_STEPS)}, in this order.",
            )
        suffix = suffix_after(each)
        for key, value in _options(each).items() if is_codegen(each) else ():
            if key not in known:
                message = f"the pass '{each.name}' has no option '{key}'"
                raise InputError(message, suggest(key, known))
            if key == "level" and value not in ("0", "1", "2", "3"):
                raise InputError(f"the level of '{each.name}' must be 0 to 3, not '{value}'")


class Codegen:
    """Runs these steps in a worker of its own, whichever toolchain ran the MLIR passes."""

    def __init__(self) -> None:
        self.versions: dict[str, str] = {}
        """Which LLVM did the work of each stage so far."""

    def steps(
        self, snapshot: str, passes: Sequence[Pass], limits: Limits
    ) -> Generator[PassResult, None, None]:
        """Each pass's result, up to a failure. A pass begins only when it is asked for."""
        worker = Worker()
        try:
            for each in passes:
                result = self._run(worker, snapshot, each, limits)
                yield result
                if result.ir is None:
                    return
                snapshot = result.ir
        finally:
            worker.close()

    def _run(self, worker: Worker, text: str, each: Pass, limits: Limits) -> PassResult:
        start = time.perf_counter()
        written, failure = None, None
        task = f"{_TASKS}:{_STEPS[each.name][0]}"
        try:
            replies = worker.call(task, text, _options(each), limits=limits)
            package, llvm = next(replies)
            self.versions[each.stage] = (
                f"LLVM {llvm} of {package} {importlib.metadata.version(package)}"
            )
            start = time.perf_counter()
            written = "".join(replies) or None
        except WorkerDied as death:
            failure = death_failure(each, death.ending, death.last_words)
        said = tuple(worker.take_asides())
        # After the translation has refused a module, its binding reads a null pointer.
        if any(diagnostic.severity == "error" for diagnostic in said):
            written, failure = None, error_failure(each, said, from_verifier=False)
        return PassResult(time.perf_counter() - start, written, said, failure=failure)


def _options(each: Pass) -> dict[str, str]:
    pairs = (option.partition("=") for option in each.options)
    return {key: value.strip("{}\"'") for key, _, value in pairs}
