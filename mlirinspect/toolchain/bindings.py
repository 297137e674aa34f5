"""The installed torch-mlir, driven through its Python bindings in a worker."""

import contextlib
import importlib.metadata
import importlib.util
import re
import shutil
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from mlirinspect.errors import InputError, suggest
from mlirinspect.failure import Diagnostic
from mlirinspect.pipeline import Pass, parse_passes, pipeline_text, shipped_pipelines
from mlirinspect.process import Limits, run_program
from mlirinspect.toolchain.base import (
    Form,
    InvalidIR,
    LabelledOp,
    Outcome,
    PassResult,
    Toolchain,
    death_failure,
    error_failure,
    without_default_options,
)
from mlirinspect.toolchain.worker import Worker, WorkerDied

_TASKS = "mlirinspect.toolchain.tasks"


class Bindings(Toolchain):
    def __init__(self) -> None:
        self.worker = Worker()

    def versions(self) -> dict[str, str]:
        versions = {}
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions["torch-mlir"] = importlib.metadata.version("torch-mlir")
        if llvm := re.search(r"LLVM version (\S+)", _ask_bundled_opt("--version")):
            versions["llvm"] = llvm[1]
        return versions

    def expand(self, passes: Sequence[Pass]) -> tuple[Pass, ...]:
        expanded = [each for group in self._expand_each(passes) for each in group]
        bare = self._expand_each([replace(each, options=()) for each in expanded])
        return tuple(map(without_default_options, expanded, (group[0] for group in bare)))

    def ingest(
        self, source: Path | str | bytes, bytecode: Path, limits: Limits
    ) -> list[LabelledOp]:
        with _blaming_the_ir():
            [labelled] = self.worker.call(f"{_TASKS}:ingest", source, bytecode, limits=limits)
        return list(labelled)

    def steps(
        self, source: Path, passes: Sequence[Pass], limits: Limits
    ) -> Generator[PassResult, None, None]:
        # Fresh, so that resource names do not depend on what the worker parsed before.
        replies = self._start(source, passes, limits, Form.SNAPSHOT, every_step=True, fresh=True)
        with contextlib.closing(replies):
            with _blaming_the_ir():
                snapshot = next(replies)
            yield PassResult(ir=snapshot)
            for each in passes:
                result = self._await_pass(replies, each)
                try:
                    result = replace(result, ir=next(replies, None))
                except WorkerDied as death:
                    printing = death_failure(each, death.ending, death.last_words)
                    result = replace(result, failure=result.failure or printing)
                yield result
                if result.failure:
                    break
            next(replies, None)

    def run(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        *,
        form: Form | None = None,
        fresh: bool = False,
    ) -> Outcome:
        replies = self._start(source, passes, limits, form, every_step=False, fresh=fresh)
        with contextlib.closing(replies), _blaming_the_ir():
            for completed, each in enumerate(passes):
                if failure := self._await_pass(replies, each).failure:
                    next(replies, None)
                    return Outcome(completed, failure)
            printed = list(replies)
        return Outcome(len(passes), ir=printed[0] if printed else None)

    def native_opt(self, passes: Sequence[Pass]) -> Path | None:
        return bundled_opt() if {each.name for each in passes} <= _bundled_passes() else None

    def clone(self) -> Self:
        return type(self)()

    def close(self) -> None:
        self.worker.close()

    def _start(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        form: Form | None,
        *,
        every_step: bool,
        fresh: bool,
    ) -> Generator[Any, None, None]:
        pipelines = [_alone(each) for each in passes]
        replies = self.worker.call(
            f"{_TASKS}:run_passes", source, pipelines, form, every_step, limits=limits, fresh=fresh
        )
        with _blaming_the_ir():
            next(replies)
        return replies

    def _await_pass(self, replies: Iterator[Any], running: Pass) -> PassResult:
        start = time.perf_counter()
        try:
            seconds, verdict, dropped = next(replies)
        except WorkerDied as death:
            failure = death_failure(running, death.ending, death.last_words)
            said = tuple(self.worker.take_asides())
            return PassResult(time.perf_counter() - start, diagnostics=said, failure=failure)
        result = PassResult(seconds, None, tuple(self.worker.take_asides()), dropped)
        if verdict == "ok":
            return result
        failure = error_failure(running, result.diagnostics, from_verifier=verdict == "invalid")
        return replace(result, failure=failure)

    def _expand_each(self, passes: Sequence[Pass]) -> list[tuple[Pass, ...]]:
        groups: list[tuple[Pass, ...]] = []
        pipelines = [_alone(each) for each in passes]
        try:
            for text in self.worker.call(f"{_TASKS}:expand", pipelines, limits=Limits()):
                groups.append(parse_passes(text))
        except InputError as error:
            raise self._explain(passes[len(groups)], error.message) from None
        except WorkerDied as death:
            raise self._explain(passes[len(groups)], death.last_words or str(death)) from None
        return groups

    def _explain(self, refused: Pass, complaint: str) -> InputError:
        if "does not refer to a registered pass" in complaint:
            shipped = (each.name for p in shipped_pipelines().values() for each in p.passes)
            hint = suggest(refused.name, [*shipped, *sorted(_bundled_passes())])
            return InputError(f"unknown pass '{refused.name}'", hint)
        if anchor := re.search(r"restricted to '([\w.]+)'", complaint):
            hint = f"Write it as {anchor[1]}({refused.name})."
            return InputError(f"the pass '{refused.name}' runs only on {anchor[1]}", hint)
        if option := re.search(r"no such option (\S+)", complaint):
            [[bare, *_]] = self._expand_each([replace(refused, options=())])
            known = [each.partition("=")[0] for each in bare.options if bare.name == refused.name]
            message = f"the pass '{refused.name}' has no option '{option[1]}'"
            return InputError(message, suggest(option[1], known))
        return InputError(f"torch-mlir refuses '{refused.text}'", complaint.strip())


@cache
def _alone(one: Pass) -> str:
    return pipeline_text([one])


@contextlib.contextmanager
def _blaming_the_ir() -> Iterator[None]:
    """Outside a pass, only reading or printing the IR can have killed the worker."""
    try:
        yield
    except WorkerDied as death:
        message = f"the compiler {death.ending.description} on reading or printing it"
        raise InvalidIR(Diagnostic("error", message)) from None


@cache
def bundled_opt() -> Path | None:
    """The wheel's `torch-mlir-opt`: it prints backtraces, but lacks upstream's passes."""
    spec = importlib.util.find_spec("torch_mlir")
    for folder in (spec and spec.submodule_search_locations) or ():
        if program := shutil.which("torch-mlir-opt", path=Path(folder, "_mlir_libs")):
            return Path(program)
    return None


@cache
def _ask_bundled_opt(flag: str) -> str:
    program = bundled_opt()
    return run_program([str(program), flag], Limits()).stdout.decode() if program else ""


@cache
def _bundled_passes() -> frozenset[str]:
    return frozenset(re.findall(r"^ {6}--([\w-]+)", _ask_bundled_opt("--help"), re.MULTILINE))
