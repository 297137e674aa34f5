"""Runs a module in IREE's runtime, in a worker. `tasks.py` is the other end."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mlirinspect.errors import SetupError
from mlirinspect.ir.arrays import RAW_BFLOAT16, Array, is_bfloat16, with_bfloat16
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.process.worker import Worker, WorkerDied
from mlirinspect.records.failure import EXECUTION_STAGE, Failure, Kind
from mlirinspect.records.iree_flags import (
    BACKENDS,
    DEVICE,
    names_a_target,
    value_of,
)
from mlirinspect.records.pipeline import Pass, Pipeline
from mlirinspect.records.pipeline.stages import COMPILED_STAGE
from mlirinspect.runtime.base import Executable, Execution, Runtime
from mlirinspect.runtime.jit.runtimes import CALL, PlainJit
from mlirinspect.toolchain import InvalidIR, Toolchain
from mlirinspect.toolchain.base import death_failure
from mlirinspect.toolchain.iree.alternatives import DEMOTE_F64
from mlirinspect.toolchain.iree.compilation import END, options_of
from mlirinspect.toolchain.iree.installation import INSTALL_HINT
from mlirinspect.toolchain.iree.toolchain import PROBE, Iree

_TASKS = "mlirinspect.runtime.iree.tasks"
_ON_THE_CPU = "local-task"
_DRIVERS = {
    **dict.fromkeys(("local", "llvm-cpu", "vmvx"), _ON_THE_CPU),
    "vulkan-spirv": "vulkan",
    "metal-spirv": "metal",
    "rocm": "hip",
}
"""Any other device or backend has a driver of its own name."""
_CONVERSIONS = {
    DEMOTE_F64: {"f64", "complex<f64>"},
    "iree-input-demote-f32-to-f16": {"f32"},
    "iree-input-demote-i64-to-i32": {"si64", "ui64"},
    "iree-input-promote-f16-to-f32": {"f16"},
    "iree-input-promote-bf16-to-f32": {"bf16"},
}
"""Each of these flags converts these element types."""


class IreeRuntime(Runtime):
    name = "iree"
    first_stage = last_stage = COMPILED_STAGE
    flushes_subnormals = True

    def __init__(self, plan: Pipeline, toolchain: Iree) -> None:
        phases = [each for each in plan.passes if each.phase]
        self._options = options_of(phases)
        if phases[-1].phase == END:
            self.first_stage = self.last_stage = phases[-1].stage
            self.obstacle = self._obstacle(toolchain, phases)

    def refusal(self, ops: Collection[str]) -> str:
        return ""

    @contextlib.contextmanager
    def compile(
        self,
        toolchain: Toolchain,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        seconds: float,
    ) -> Iterator[Executable]:
        """Without passes, the source is a compiled module. Without phases, it is not for IREE."""
        assert isinstance(toolchain, Iree)
        phases = [each for each in passes if each.phase]
        if passes and not phases:
            with PlainJit().compile(toolchain, source, passes, limits, seconds) as executable:
                yield executable
            return
        with scratch_folder() as scratch:
            module, failure = scratch / "module.vmfb" if passes else Path(source), None
            try:
                failure = toolchain.hand_over(source, passes, module, limits) if passes else None
            except InvalidIR as invalid:
                failure = Failure(Kind.VERIFY, invalid.error.message)
            options = options_of(phases) or self._options
            worker = toolchain.runtime_worker(_TASKS)
            call = _InWorker(worker, module, options, replace(limits, seconds=seconds))
            yield (lambda _: Execution(failure=failure)) if failure else call

    def passes_for_part(self, passes: Sequence[Pass], elements: Collection[str]) -> Sequence[Pass]:
        """IREE converts a torch function's tensors but not its signature, and misreads them."""
        options = options_of([each for each in passes if each.phase])
        off = [
            flag
            for flag, converted in _CONVERSIONS.items()
            if converted.intersection(elements) and (value_of(flag, options) or flag == DEMOTE_F64)
        ]
        for flag in off:
            passes = [each.with_option(flag, "false") if each.phase else each for each in passes]
        return passes

    def stock_command(
        self, toolchain: Toolchain, module: str, inputs: Sequence[Array], expected: Sequence[Array]
    ) -> list[str]:
        assert isinstance(toolchain, Iree)
        return [
            str(toolchain.installation.run_module),
            f"--module={module}",
            f"--device={_driver_for(self._options)}",
            *(f"--input={_literal(each)}" for each in inputs),
            *(f"--expected_output={_literal(each)}" for each in expected),
        ]

    def _obstacle(self, toolchain: Iree, phases: Sequence[Pass]) -> str:
        """Run a tiny program for the target, unless that is this very CPU."""
        if not toolchain.installation.run_module:
            raise SetupError("IREE's runtime is not installed", INSTALL_HINT)
        if not names_a_target(self._options) or phases[0].phase != "input":
            return ""
        with self.compile(toolchain, PROBE, phases, Limits(), Limits.seconds) as probe:
            failure = probe([np.ones(1024, np.float32)]).failure
        if not failure or failure.stage != EXECUTION_STAGE:
            return ""
        # The runtime goes on to spell out the whole target.
        return f"this machine cannot run code for that target ({failure.brief.partition(': #')[0]})"


def _driver_for(options: Sequence[str]) -> str:
    target = value_of(DEVICE, options) or value_of(BACKENDS, options) or "local"
    name = target.rpartition("=")[2].partition(",")[0].partition("[")[0]
    return _DRIVERS.get(name, name)


def _literal(array: Array) -> str:
    """Write a tensor as `iree-run-module` reads it, as in `2xf32=1.5 -2.0`."""
    name = array.dtype.name
    element = "i1" if name == "bool" else re.sub(r"u?(i)nt|(f)loat", r"\1\2", name)
    values = (array.view(np.uint8) if name == "bool" else array).ravel()
    return f"{'x'.join([*map(str, array.shape), element])}={' '.join(map(str, values))}"


class _InWorker:
    """The worker loads the module at the first call, and again if it has died since."""

    def __init__(
        self, worker: Worker, module: Path, options: Sequence[str], limits: Limits
    ) -> None:
        self._worker, self._module, self._options, self._limits = worker, module, options, limits
        self._was_called = False

    def __call__(self, inputs: Sequence[Array]) -> Execution:
        raw = [each.view(RAW_BFLOAT16) if is_bfloat16(each.dtype) else each for each in inputs]
        arguments = self._module, _driver_for(self._options), raw
        # Wrong code may write anywhere, so each module gets a process of its own.
        fresh, self._was_called = not self._was_called, True
        try:
            [done] = self._worker.call(
                f"{_TASKS}:execute", *arguments, limits=self._limits, fresh=fresh
            )
        except WorkerDied as death:
            failure = death_failure(CALL, death.ending, death.last_words)
            return Execution(failure=replace(failure, pass_name=None))
        # A device that has failed refuses all later work.
        self._was_called = not done.failure
        return Execution(done.outputs and tuple(map(with_bfloat16, done.outputs)), done.failure)
