"""Runs a lowered model, and holds it to its reference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlirinspect.diagnose.experiments import Engine, Experiments
from mlirinspect.diagnose.numerics.attribution import UNDETERMINED
from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, is_inexact
from mlirinspect.ir.generic import parse_generic
from mlirinspect.ir.model import Value
from mlirinspect.process import Limits
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.values import Check
from mlirinspect.reference.criterion import Criterion
from mlirinspect.reference.inputs import Arrays
from mlirinspect.reference.program import Program
from mlirinspect.reference.tolerance import NARROWED
from mlirinspect.run.lowering import Lowering
from mlirinspect.toolchain import Form, Toolchain

# The attribute lets the function through ONNX's stage too.
_IDENTITY = """\
func.func @main(%x: {0}) -> {0} attributes {{torch.onnx_meta.opset_version = 17 : si64}} {{
  return %x : {0}
}}"""


def load_program(lowering: Lowering, toolchain: Toolchain, *, weights: bool) -> Program:
    limits = Limits.of(lowering.manifest.options)
    form = Form.GENERIC_WITH_WEIGHTS if weights else Form.GENERIC
    return Program(
        parse_generic(toolchain.run(lowering.source_file, (), limits, form=form).ir or "")
    )


def refuse_what_is_cut_off(inputs: Arrays, arguments: Sequence[Value], engine: Engine) -> None:
    """A pipeline may narrow 64 bits to 32. A function that returns its argument shows if so."""
    for (name, array), argument in zip(inputs.items(), arguments, strict=True):
        if not (narrow := NARROWED.get(array.dtype.name)):
            continue
        with np.errstate(all="ignore"):
            cut = array.astype(narrow)
        lost = np.isinf(cut) & np.isfinite(array) if is_inexact(array.dtype) else cut != array
        if lost.any():
            with engine.compiled(_IDENTITY.format(argument.type)) as identity:
                returned = identity([array]).outputs
            if returned and returned[0].dtype == narrow:
                raise InputError(
                    f"the input '{name}' holds {array[lost][0]}, which does not fit the {narrow} "
                    "that this pipeline narrows it to",
                    "Give smaller values with --inputs, or use a pipeline that keeps 64 bits.",
                )


@dataclass(frozen=True)
class Compared:
    check: Check
    failure: Failure | None
    results: Sequence[Array]
    """Empty if the compiled code did not return."""


def run_and_compare(experiments: Experiments, criterion: Criterion, seconds: float) -> Compared:
    """`seconds` limits compiling the whole model, and again running it."""
    with experiments.compiled(experiments.lowering.source_file, seconds=seconds) as executable:
        execution = executable(list(criterion.reference.inputs.values()))
    results = criterion.with_signs(execution.outputs or ())
    check = Check(reference=criterion.evaluator, runtime=experiments.runtime.name)
    if results:
        check = replace(
            check, outputs=criterion.compare(results), notes=criterion.notes_on(results)
        )
    wrong = (f"{each.name} {each.summary}" for each in check.outputs if not each.matches)
    mismatch = next((Failure(Kind.MISMATCH, message, UNDETERMINED) for message in wrong), None)
    return Compared(check, execution.failure or mismatch, results)
