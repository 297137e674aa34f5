"""Steps through a pipeline and fills a run."""

import contextlib
from collections.abc import Sequence

from mlirinspect.failure import Failure
from mlirinspect.ir.text import count_ops
from mlirinspect.pipeline import Pass
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.run import RunWriter, StepRecord
from mlirinspect.toolchain import PassResult, Toolchain


class Recorder:
    """Appends steps to a run, each after its snapshot is safely stored."""

    def __init__(self, writer: RunWriter, first_stage: str) -> None:
        self._writer = writer
        self._first_stage = first_stage
        self._last: StepRecord | None = None

    def record(self, applied: Pass | None, result: PassResult) -> None:
        last = self._last
        if result.ir is not None:
            snapshot = self._writer.save_snapshot(result.ir)
        else:
            assert last
            snapshot = last.snapshot
        unchanged = last if last and last.snapshot == snapshot else None
        self._last = StepRecord(
            index=last.index + 1 if last else 0,
            stage=applied.stage if applied else self._first_stage,
            pass_name=applied.name if applied else None,
            pass_text=applied.text if applied else None,
            seconds=result.seconds,
            snapshot=snapshot,
            changed=not unchanged,
            op_counts=unchanged.op_counts if unchanged else count_ops(result.ir or ""),
            diagnostics=result.diagnostics,
            diagnostics_dropped=result.diagnostics_dropped,
            failed=result.failure is not None,
        )
        self._writer.append(self._last)


def capture(
    writer: RunWriter,
    first_stage: str,
    passes: Sequence[Pass],
    toolchain: Toolchain,
    limits: Limits,
    progress: Progress,
) -> Failure | None:
    """Record the source and each pass's result, up to the first failure."""
    recorder = Recorder(writer, first_stage)
    failure = None
    with contextlib.closing(toolchain.steps(writer.source_file, passes, limits)) as results:
        for done, result in enumerate(results):
            if done < len(passes) and not result.failure:
                progress.status(f"{passes[done].stage}: {passes[done].name}", done, len(passes))
            recorder.record(passes[done - 1] if done else None, result)
            failure = result.failure
    return failure
