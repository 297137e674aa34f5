"""Chooses what an imported source is held to."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.loading import load_program
from mlirinspect.errors import InputError
from mlirinspect.ir.model import Value
from mlirinspect.reference.base import Outputs, Reference
from mlirinspect.reference.eager import EagerReference
from mlirinspect.reference.evaluated import IrReference, OnnxReference, StoredReference
from mlirinspect.reference.evaluators.onnx_ops import input_names, read_model
from mlirinspect.reference.evaluators.onnx_sizes import LARGEST_SIZE, values_that_are_sizes
from mlirinspect.reference.generation import resized
from mlirinspect.reference.inputs import PLAIN_TYPES_HINT, Arrays, fit, in_form_of_example
from mlirinspect.reference.npz import read_arrays
from mlirinspect.reference.padded import padded
from mlirinspect.reference.program import Program
from mlirinspect.run import Run, format
from mlirinspect.run.lowering import Lowering
from mlirinspect.sources import Source


def reference_for(
    source: Source, program: Program, given: Arrays | None, experiments: Experiments
) -> Reference:
    """`given` takes the place of the example. Raise InputError if there is no reference."""
    lowering, earlier = experiments.lowering, source.earlier
    stored = None
    if earlier and (earlier.path / format.EXPECTED).is_file():
        stored = read_arrays(earlier.path / format.INPUTS)
    example = stored if given is None else given
    if source.model:
        reference: Reference = _of_model(source, program, example)
        if lowering.manifest.sizes and example is None:
            # The model's own example may have a size that its workarounds do not serve.
            reference.example = resized(reference.example, program.shapes_for(reference.example))
    else:
        onnx_model, is_rewritten = _onnx_model_of(source), lowering.manifest.rewritten
        # The rounding of ONNX is tried on the IR, but the original IR is its own reference.
        ir = source.original if source.original and not onnx_model else lowering.source_file
        is_rewritten = is_rewritten and not source.original
        names = input_names(onnx_model) if onnx_model else _names(program, lowering, stored, given)
        slots = dict(zip(names, program.arguments, strict=True))
        example = None if example is None else fit(example, slots)
        common = lowering.manifest.source, slots, example, partial(_with_weights, ir, experiments)
        if onnx_model:
            reference = OnnxReference(onnx_model, program.results, *common)
        elif earlier and earlier.has_expected_outputs() and not (is_rewritten and given):
            reference = StoredReference(_known_to(earlier), *common)
        elif is_rewritten:
            message = "the run's IR has workarounds in it, and it does not hold the original model"
            raise InputError(message, f"Run `mlirinspect fix` on {lowering.manifest.source} again.")
        else:
            reference = IrReference(*common)
        _limit_inputs_of_onnx(reference, slots, program)
    reference.ranges = {**lowering.manifest.input_ranges, **reference.ranges}
    return padded(reference, source.padding)


def _limit_inputs_of_onnx(
    reference: Reference, slots: Mapping[str, Value], program: Program
) -> None:
    """ONNX does not say what its inputs mean, but sizes and attention masks can be recognised."""
    sizes = values_that_are_sizes(program.graph)
    ranges = {name: (0, LARGEST_SIZE) for name, each in slots.items() if each in sizes}
    for name, array in reference.example.items():
        if name.endswith("attention_mask") and array.dtype.kind in "iu":
            ranges[name] = 0, 1
            reference.example[name] = np.ones_like(array) if reference.is_made_up else array
    reference.ranges = ranges


def _known_to(run: Run) -> list[tuple[Arrays, Outputs]]:
    """The IR alone would not show a fault that its import already has."""
    files = [(format.INPUTS, format.EXPECTED)]
    if run.check and run.check.counterexample:
        files.append((format.COUNTEREXAMPLE, format.COUNTEREXAMPLE_EXPECTED))
    lost = run.check.lost_state if run.check else ()
    return [
        (read_arrays(run.path / inputs), Outputs(read_arrays(run.path / expected), lost))
        for inputs, expected in files
    ]


def _onnx_model_of(source: Source) -> Any:
    if not source.original:
        return source.onnx_model()
    with source.original.open("rb") as stream:
        is_ir = stream.read(len(format.BYTECODE_MAGIC)) == format.BYTECODE_MAGIC
    return None if is_ir else read_model(source.original)


def _with_weights(ir: Path, experiments: Experiments) -> Program:
    return load_program(ir, experiments.toolchain, experiments.limits, weights=True)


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
        reference.example = reference.example | {
            name: in_form_of_example(reference.example[name], array)
            for name, array in fit(given, slots).items()
        }
    return reference


def _names(
    program: Program, lowering: Lowering, stored: Arrays | None, given: Arrays | None
) -> list[str]:
    """IR has no names of its own, so it takes those of the model that it was, or of the arrays."""
    numbered = [f"arg{index}" for index in range(len(program.arguments))]
    functions = (lowering.origins[each] for each in program.function.origins)
    parameters = [each.partition("=")[0] for function in functions for each in function.parameters]
    candidates = [list(stored or ()), parameters, numbered, list(given or ())]
    fitting = [names for names in candidates if len(names) == len(numbered)]
    return next((names for names in fitting if not given or given.keys() & names), fitting[0])
