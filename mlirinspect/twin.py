"""Lowers a model's twin beside it, to learn which numbers in its steps come from its weights."""

import contextlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from mlirinspect.ir.generic import UnreadableIR, parse_generic
from mlirinspect.ir.printer import print_generic
from mlirinspect.ir.weights.masking import STAND_IN, Mask, masked_diagnostic, masked_failure
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline import LLVM_STAGE, Pass, shipped_pipelines
from mlirinspect.run.format import Manifest
from mlirinspect.run.store import RunStore
from mlirinspect.toolchain import Form, InvalidIR, PassResult, Toolchain

_BLIND_STAGES = ("linalg", LLVM_STAGE)
"""As they are shipped, these hand a large constant on without a look at its data."""
_FIRST_BLIND_PHASE = "stream"
_IN_A_DISPATCH = "arith.constant dense_resource"
"""From that phase on, IREE reads no constant but one that it has moved into a dispatch."""
_LEAST_MEMORY = 1 << 30
"""The twin lacks the large weights. It gets less memory, as it may run away beside the model."""
_STOOD_IN = f"in the stored steps, {STAND_IN} stands for each scalar that passes made of a weight"


def without_weights(
    steps: Iterable[PassResult],
    store: RunStore,
    passes: Sequence[Pass],
    toolchain: Toolchain,
    limits: Limits,
) -> Generator[PassResult, None, None]:
    """Yield the steps of the stored source, with all that comes from a model's weights masked.

    Most models keep their weights in resources from the first step to the last. If nothing had to
    be hidden by the time that the IR grows large, the twin is spared the rest.
    """
    origins, mask, twin_ir = store.run.origins, Mask(), ""
    if not any(each.is_weight for each in origins):
        yield from steps
        return
    lower_twin = partial(_twin_steps, store.source_file, origins, toolchain, limits)
    seeing = len(passes) - _blind_passes(store.manifest, passes)
    may_be_read = False
    with contextlib.ExitStack() as stack:
        twins = stack.enter_context(lower_twin(passes[:seeing]))
        for done, step in enumerate(steps):
            if done == seeing > 0 and passes[done - 1].phase:
                may_be_read = _IN_A_DISPATCH in (step.ir or "")
            if done > seeing and not (mask.has_hidden_any or may_be_read):
                yield step
                continue
            if done == seeing + 1:
                twins = islice(stack.enter_context(lower_twin(passes)), done, None)
            # The twin would hang as well, and has nothing to tell.
            hung = step.failure and step.failure.kind.is_runaway
            twin = PassResult() if hung else next(twins)
            twin_ir = twin.ir or twin_ir
            masked = _masked(step, replace(twin, ir=twin_ir), mask)
            if mask.has_changed_numbers and _STOOD_IN not in store.manifest.toolchain_notes:
                store.update(toolchain_notes=(*store.manifest.toolchain_notes, _STOOD_IN))
            yield masked


def _blind_passes(manifest: Manifest, passes: Sequence[Pass]) -> int:
    """Count the passes at the end that are known not to read a weight."""
    if _FIRST_BLIND_PHASE in (phases := [each.phase for each in passes]):
        return len(passes) - phases.index(_FIRST_BLIND_PHASE)
    is_shipped = shipped_pipelines().get(manifest.pipeline.name) == manifest.pipeline
    if not is_shipped or manifest.options.set or "opt" in manifest.versions:
        return 0
    stages = (each.stage for each in reversed(passes))
    return next((n for n, stage in enumerate(stages) if stage not in _BLIND_STAGES), len(passes))


@contextlib.contextmanager
def _twin_steps(
    source: Path,
    origins: Sequence[Origin],
    toolchain: Toolchain,
    limits: Limits,
    passes: Sequence[Pass],
) -> Iterator[Iterator[PassResult]]:
    """If the twin fails, its later steps are empty. That hides more of the model's, never less.

    A worker is held to its limits only while someone waits for it, so a thread always does.
    """
    # Here, so that IR without weights does not wait for NumPy.
    from mlirinspect.ir.weights.stand_ins import is_weight_among, with_stand_ins

    def results(own: Toolchain) -> Generator[PassResult, None, None]:
        with scratch_folder() as scratch, contextlib.suppress(InvalidIR, UnreadableIR):
            module = parse_generic(own.run(source, (), limits, form=Form.GENERIC).ir or "")
            twin = with_stand_ins(module, is_weight_among(origins))
            (file := scratch / "twin.mlir").write_text(print_generic(twin), "utf-8")
            yield from own.steps(file, passes, replace(limits, memory=memory))

    memory = max(limits.memory_bytes // 4, min(limits.memory_bytes, _LEAST_MEMORY))
    with toolchain.clone() as own, contextlib.closing(results(own)) as steps:
        thread = ThreadPoolExecutor(1)
        pending = deque(thread.submit(next, steps, PassResult()) for _ in range(len(passes) + 1))
        try:
            yield (pending.popleft().result() for _ in range(len(pending)))
        finally:
            thread.shutdown(wait=False, cancel_futures=True)
            own.close()
            thread.shutdown()


def _masked(step: PassResult, twin: PassResult, mask: Mask) -> PassResult:
    said = [text for each in twin.diagnostics for text in (each.message, *each.notes)]
    heard = "\n".join([*said, twin.failure.message if twin.failure else ""])
    return replace(
        step,
        ir=step.ir and mask.snapshot(step.ir, twin.ir or ""),
        diagnostics=tuple(masked_diagnostic(each, heard) for each in step.diagnostics),
        failure=step.failure and masked_failure(step.failure, heard),
    )
