"""Chooses what an imported source is held to."""

from functools import partial

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.loading import load_program
from mlirinspect.errors import InputError
from mlirinspect.ir.model import Value
from mlirinspect.reference.base import Reference
from mlirinspect.reference.eager import EagerReference
from mlirinspect.reference.evaluated import IrReference, OnnxReference, StoredReference
from mlirinspect.reference.evaluators.onnx_ops import input_names
from mlirinspect.reference.inputs import PLAIN_TYPES_HINT, Arrays, fit
from mlirinspect.reference.npz import read_arrays
from mlirinspect.reference.program import Program
from mlirinspect.run import format
from mlirinspect.run.lowering import Lowering
from mlirinspect.sources import Source


def reference_for(
    source: Source, program: Program, given: Arrays | None, experiments: Experiments
) -> Reference:
    """`given` takes the place of the example. Raise InputError if there is no reference."""
    lowering, earlier = experiments.lowering, source.earlier
    is_stored = bool(earlier and given is None and (earlier.path / format.EXPECTED).is_file())
    if earlier and is_stored:
        given = read_arrays(earlier.path / format.INPUTS)
    if source.model:
        reference: Reference = _of_model(source, program, given)
    else:
        onnx_model = source.onnx_model()
        names = input_names(onnx_model) if onnx_model else _names(program, lowering, given or {})
        slots = dict(zip(names, program.arguments, strict=True))
        load = partial(_with_weights, experiments)
        common = lowering.manifest.source, slots, None if given is None else fit(given, slots), load
        if onnx_model:
            reference = OnnxReference(onnx_model, program.results, *common)
        elif earlier and is_stored and earlier.has_expected_outputs():
            reference = StoredReference(read_arrays(earlier.path / format.EXPECTED), *common)
        elif lowering.manifest.rewritten:
            message = "the run's IR has workarounds in it, and it does not hold the original model"
            raise InputError(message, f"Run `mlirinspect fix` on {lowering.manifest.source} again.")
        else:
            reference = IrReference(*common)
    reference.ranges = {**lowering.manifest.input_ranges, **reference.ranges}
    return reference


def _with_weights(experiments: Experiments) -> Program:
    return load_program(
        experiments.lowering.source_file, experiments.toolchain, experiments.limits, weights=True
    )


def _of_model(source: Source, program: Program, given: Arrays | None) -> EagerReference:
    assert source.model
    reference = EagerReference(source.model, source.signature, source.other_shapes)
    if given is not None:
        names = list(reference.example)
        if len(names) > len(program.arguments):
            names = [each for each in names if each not in reference.scalars]
        if len(names) != len(program.arguments):
            raise InputError("check cannot pass the model all of its inputs", PLAIN_TYPES_HINT)
        slots: dict[str, Value] = dict(zip(names, program.arguments, strict=True))
        reference.example = reference.example | fit(given, slots)
    return reference


def _names(program: Program, lowering: Lowering, given: Arrays) -> list[str]:
    """IR has no names of its own, so it takes those of the arrays, or of the model that it was."""
    numbered = [f"arg{index}" for index in range(len(program.arguments))]
    if given:
        return (
            list(given) if len(given) == len(numbered) and not given.keys() & numbered else numbered
        )
    functions = (lowering.origins[each] for each in program.function.origins)
    named = [each.partition("=")[0] for function in functions for each in function.parameters]
    return named if len(named) == len(numbered) else numbered
