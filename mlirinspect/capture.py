"""Steps through a pipeline and fills a run."""

import contextlib
from collections.abc import Generator, Sequence

from mlirinspect.ir.llvm_text import count_instructions
from mlirinspect.ir.text import count_ops
from mlirinspect.ir.weights import elide_weights
from mlirinspect.postconditions import erasure_failure, leftover_failure
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.failure import Failure
from mlirinspect.records.pipeline import Pass
from mlirinspect.run import StepRecord
from mlirinspect.run.store import RunStore
from mlirinspect.toolchain import PassResult, Toolchain
from mlirinspect.toolchain.base import Checkpoint
from mlirinspect.toolchain.codegen.steps import Codegen, mlir_passes, suffix_after
from mlirinspect.twin import without_weights


class StepRecorder:
    """A recorder appends steps to a run, each after its snapshot is safely stored."""

    def __init__(self, store: RunStore, first_stage: str) -> None:
        self._store = store
        self._first_stage = first_stage
        self._last: StepRecord | None = None

    def record(self, applied: Pass | None, result: PassResult) -> Failure | None:
        """Return the pass's own failure, or else that of the IR that it left."""
        last = self._last
        suffix = suffix_after(applied) if applied else ".mlir"
        if result.ir is not None:
            snapshot = self._store.save_snapshot(result.ir, suffix)
        else:
            assert last
            snapshot = last.snapshot
        unchanged = last if last and last.snapshot == snapshot else None
        ops = unchanged.op_counts if unchanged else _count(result.ir or "", suffix)
        failure = result.failure or (leftover_failure(applied, ops) if applied else None)
        self._last = StepRecord(
            index=last.index + 1 if last else 0,
            stage=applied.stage if applied else self._first_stage,
            pass_name=applied.name if applied else None,
            pass_text=applied.text if applied else None,
            seconds=result.seconds,
            snapshot=snapshot,
            changed=not unchanged,
            op_counts=ops,
            diagnostics=result.diagnostics,
            diagnostics_dropped=result.diagnostics_dropped,
            failed=failure is not None,
        )
        self._store.append(self._last)
        if applied and last and suffix == ".mlir" and not failure:
            return erasure_failure(applied, last.op_counts, ops)
        return failure


def _count(text: str, suffix: str) -> dict[str, int]:
    return count_ops(text) if suffix == ".mlir" else count_instructions(text, suffix)


def capture(
    store: RunStore,
    first_stage: str,
    passes: Sequence[Pass],
    toolchain: Toolchain,
    limits: Limits,
    progress: Progress,
    checkpoint: Checkpoint | None = None,
) -> Failure | None:
    """Record the source and each pass's result, up to the first failure."""
    recorder = StepRecorder(store, first_stage)
    with contextlib.closing(_results(store, passes, toolchain, limits, checkpoint)) as results:
        for done, result in enumerate(results):
            if done < len(passes) and not result.failure:
                progress.status(f"{passes[done].stage}: {passes[done].name}", done, len(passes))
            if failure := recorder.record(passes[done - 1] if done else None, result):
                return failure
    return None


def _results(
    store: RunStore,
    passes: Sequence[Pass],
    toolchain: Toolchain,
    limits: Limits,
    checkpoint: Checkpoint | None,
) -> Generator[PassResult, None, None]:
    in_mlir = mlir_passes(passes)
    steps = toolchain.steps(store.source_file, in_mlir, limits, checkpoint)
    with (
        contextlib.closing(steps),
        contextlib.closing(without_weights(steps, store, in_mlir, toolchain, limits)) as results,
    ):
        for last in results:
            yield last
    if past_mlir := () if last.failure else passes[len(in_mlir) :]:
        codegen = Codegen()
        yield from codegen.steps(elide_weights(last.ir or ""), past_mlir, limits)
        store.update(versions=store.manifest.versions | codegen.versions)
