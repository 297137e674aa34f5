"""Lowers a model's twin beside it, to learn which numbers in its steps come from its weights."""

import contextlib
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace

from mlirinspect.ir.generic import UnreadableIR, parse_generic
from mlirinspect.ir.printer import print_generic
from mlirinspect.ir.weights.masking import STAND_IN, Mask, masked_diagnostic, masked_failure
from mlirinspect.process import Limits, scratch_folder
from mlirinspect.records.pipeline import LLVM_STAGE, Pass, shipped_pipelines
from mlirinspect.run.format import Manifest
from mlirinspect.run.store import RunStore
from mlirinspect.toolchain import Form, InvalidIR, PassResult, Toolchain

_BLIND_STAGES = ("linalg", LLVM_STAGE)
"""As they are shipped, these hand a large constant on without a look at its data."""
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
    has_weights, mask, twin_ir = any(each.is_weight for each in store.run.origins), Mask(), ""
    blind = _blind_passes(store.manifest, passes)
    with contextlib.closing(_twin_steps(store, passes, toolchain, limits)) as twins:
        for done, step in enumerate(steps):
            if not has_weights or (done > len(passes) - blind and not mask.has_hidden_any):
                twins.close()
                yield step
                continue
            # After a hang there is nothing to hide, and no reason to wait for the twin's.
            twin = next(twins, PassResult()) if step.ir or step.diagnostics else PassResult()
            twin_ir = twin.ir or twin_ir
            masked = _masked(step, replace(twin, ir=twin_ir), mask)
            if mask.has_changed_numbers and _STOOD_IN not in store.manifest.toolchain_notes:
                store.update(toolchain_notes=(*store.manifest.toolchain_notes, _STOOD_IN))
            yield masked


def _blind_passes(manifest: Manifest, passes: Sequence[Pass]) -> int:
    """Count the passes at the end that are known not to read a weight."""
    is_shipped = shipped_pipelines().get(manifest.pipeline.name) == manifest.pipeline
    if not is_shipped or manifest.options.set or "opt" in manifest.versions:
        return 0
    stages = (each.stage for each in reversed(passes))
    return next((n for n, stage in enumerate(stages) if stage not in _BLIND_STAGES), len(passes))


def _twin_steps(
    store: RunStore, passes: Sequence[Pass], toolchain: Toolchain, limits: Limits
) -> Generator[PassResult, None, None]:
    """If the twin fails its steps end early, which hides more of the model's and never less."""
    # Here, so that IR without weights does not wait for NumPy.
    from mlirinspect.ir.weights.stand_ins import is_weight_among, with_stand_ins

    with (
        toolchain.clone() as own,
        scratch_folder() as scratch,
        contextlib.suppress(InvalidIR, UnreadableIR),
    ):
        module = parse_generic(own.run(store.source_file, (), limits, form=Form.GENERIC).ir or "")
        twin = with_stand_ins(module, is_weight_among(store.run.origins))
        (file := scratch / "twin.mlir").write_text(print_generic(twin), "utf-8")
        with contextlib.closing(own.steps(file, passes, limits)) as steps:
            yield from steps


def _masked(step: PassResult, twin: PassResult, mask: Mask) -> PassResult:
    said = [text for each in twin.diagnostics for text in (each.message, *each.notes)]
    heard = "\n".join([*said, twin.failure.message if twin.failure else ""])
    return replace(
        step,
        ir=step.ir and mask.snapshot(step.ir, twin.ir or ""),
        diagnostics=tuple(masked_diagnostic(each, heard) for each in step.diagnostics),
        failure=step.failure and masked_failure(step.failure, heard),
    )
