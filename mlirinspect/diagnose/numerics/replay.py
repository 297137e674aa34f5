"""Runs the repro of a check again, against the results that are stored beside it."""

from pathlib import Path

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.reference import Reference
from mlirinspect.diagnose.numerics.repro import wrong_result
from mlirinspect.diagnose.numerics.tolerance import Tolerance
from mlirinspect.errors import InputError
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.toolchain.execution.executor import Executor


def failure_when_run(
    blocker: Blocker, text: str, folder: Path, experiments: Experiments
) -> Failure | None:
    if not (reference := Reference.stored_in(folder)):
        raise InputError(f"{folder} has lost its .npz files", "Run `mlirinspect check` again.")
    with experiments.borrow() as toolchain, Executor(toolchain, experiments.limits) as executor:
        execution = executor.run(text, experiments.plan.passes, list(reference.inputs.values()))
    if execution.outputs is None:
        return execution.failure
    held_to = blocker.mismatch and blocker.mismatch.values
    for expected, actual in zip(reference.outputs.values(), execution.outputs, strict=True):
        tolerance = Tolerance.default(expected)
        if held_to and held_to.rtol:
            tolerance = Tolerance(held_to.rtol, held_to.atol)
        if not (values := tolerance.compare("result", expected, actual)).matches:
            return wrong_result(values, blocker.failure.stage, blocker.pass_name)
    return None
