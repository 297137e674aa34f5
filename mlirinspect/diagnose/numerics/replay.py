"""Runs the repro of a check again, against the results that are stored beside it."""

from pathlib import Path

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.wrong_part import wrong_result
from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import with_sign_of
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.reference.npz import read_arrays
from mlirinspect.reference.tolerance import Tolerance
from mlirinspect.run import format


def failure_when_run(
    blocker: Blocker, text: str, folder: Path, experiments: Experiments
) -> Failure | None:
    files = folder / format.INPUTS, folder / format.EXPECTED
    if not all(each.is_file() for each in files):
        raise InputError(f"{folder} has lost its .npz files", "Run `mlirinspect check` again.")
    inputs, outputs = map(read_arrays, files)
    with experiments.compiled(text) as executable:
        execution = executable(list(inputs.values()))
    if execution.outputs is None:
        return execution.failure
    held_to = blocker.mismatch and blocker.mismatch.values
    for expected, actual in zip(outputs.values(), execution.outputs, strict=True):
        tolerance = Tolerance.default(expected)
        if held_to and held_to.rtol:
            tolerance = Tolerance(held_to.rtol, held_to.atol)
        if not (
            values := tolerance.compare("result", expected, with_sign_of(expected.dtype, actual))
        ).matches:
            return wrong_result(values, blocker.failure.stage, blocker.pass_name)
    return None
