"""What a model is run on, and what should come out."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, MissingData, dtype_of, with_bfloat16
from mlirinspect.pytorch.model import CannotEvaluate, Model
from mlirinspect.records.file_limits import check_archive, within_memory
from mlirinspect.records.options import StrPath
from mlirinspect.reference.evaluators import onnx_ops
from mlirinspect.reference.inputs import Arrays, fit, made_up
from mlirinspect.reference.program import Program, arrays
from mlirinspect.reference.spread import spread
from mlirinspect.run import format
from mlirinspect.run.lowering import Lowering
from mlirinspect.wording import joined

_MADE_UP = "The inputs are seeded random values. Give real ones with --inputs FILE.npz."
_NPZ_HINT = "Write it with numpy.savez, with one array for each input of the model."


@dataclass(frozen=True)
class Reference:
    inputs: Arrays
    outputs: Arrays
    """In the order of the program's results, so the state that the model changes comes first."""
    spreads: Callable[[], Sequence[Array]] = tuple
    """How far other rounding moves each output, if that can be measured. It may be slow."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of_model(
        cls,
        model: Model,
        signature: Any,
        program: Program,
        lowering: Lowering,
        given: Arrays | None,
    ) -> "Reference":
        from mlirinspect.pytorch.eager import EagerModel

        eager = EagerModel(model, signature)
        inputs = eager.examples
        if len(inputs) != len(program.arguments):
            hint = "Wrap the model so that it takes only tensors and numbers."
            raise InputError(f"check cannot pass {lowering.manifest.name} all of its inputs", hint)
        if given is not None:
            inputs = fit(given, dict(zip(inputs, program.arguments, strict=True)))
        with _refusing_randomness(program, lowering):
            return cls.of_eager(eager, inputs, not model.options.experimental_support_mutation)

    @classmethod
    def of_eager(cls, eager: Any, inputs: Arrays, returns_state: bool) -> "Reference":
        from mlirinspect.pytorch.rounding import rounding_differently

        outputs, unreturned = eager.run(inputs), [] if returns_state else eager.state

        @cache
        def spreads() -> list[Array]:
            arrays = list(outputs.values())
            moved = spread(arrays, lambda seed: eager.run_in(inputs, rounding_differently(seed)))
            return moved[len(unreturned) :]

        returned = {name: each for name, each in outputs.items() if name not in unreturned}
        lost = [*sorted(eager.lost_state), *unreturned]
        return cls(inputs, returned, spreads, (_not_compared(lost),) if lost else ())

    @classmethod
    def of_onnx(
        cls, model: Any, program: Program, lowering: Lowering, given: Arrays | None
    ) -> "Reference":
        """The model as it is in its file, so that a slip of the importer shows too."""
        slots = dict(zip(onnx_ops.input_names(model), program.arguments, strict=True))
        inputs = made_up(slots) if given is None else fit(given, slots)
        try:
            with _refusing_randomness(program, lowering):
                outputs = onnx_ops.run_model(model, list(inputs.values()))
        except CannotEvaluate as error:
            raise InputError(
                f"{onnx_ops.EVALUATOR} cannot run {lowering.manifest.source}: {error}",
                "If the inputs are the cause, give others with --inputs FILE.npz.",
            ) from None
        # The evaluator lets NumPy choose the types of some results.
        pairs = zip(outputs.items(), program.results, strict=False)
        typed = {name: np.asarray(each, dtype_of(value.type)) for (name, each), value in pairs}
        return cls(inputs, typed, notes=(_MADE_UP,) if given is None and inputs else ())

    @classmethod
    def of_ir(cls, program: Program, lowering: Lowering, given: Arrays | None) -> "Reference":
        """The IR is evaluated op by op. The program must hold its weights."""
        if given is None and program.arguments:
            raise InputError(
                f"there is no reference for {lowering.manifest.name}: it has no example inputs",
                "Check the model itself, or give inputs with --inputs FILE.npz.",
            )
        given = given or {}
        names = list(given) if len(given) == len(program.arguments) else []
        slots = {f"arg{index}": value for index, value in enumerate(program.arguments)}
        if names and not slots.keys() & names:
            slots = dict(zip(names, program.arguments, strict=True))
        inputs = fit(given, slots)
        try:
            with _refusing_randomness(program, lowering):
                outputs = arrays(program.results, program.evaluate(list(inputs.values())))
        except MissingData:
            raise without_weights(lowering.manifest.source) from None
        except CannotEvaluate as error:
            message = f"there is no reference for {lowering.manifest.source}: {error}"
            raise InputError(message, "Check the model that it came from.") from None
        return cls(inputs, name_outputs(outputs)).measured_on(lambda: program)

    @classmethod
    def stored_in(cls, folder: Path) -> "Reference | None":
        inputs, outputs = folder / format.INPUTS, folder / format.EXPECTED
        is_stored = inputs.is_file() and outputs.is_file()
        return cls(read_arrays(inputs), read_arrays(outputs)) if is_stored else None

    def measured_on(self, load: Callable[[], Program]) -> "Reference":
        """The IR, with its weights, stands in for a model that is not at hand."""

        def measure() -> list[Array]:
            program, inputs = load(), list(self.inputs.values())
            return spread(list(self.outputs.values()), partial(program.run_rounding, inputs))

        return replace(self, spreads=cache(measure))


def _refusing_randomness(program: Program, lowering: Lowering) -> AbstractContextManager[None]:
    if not program.is_onnx:
        from mlirinspect.pytorch.eager import refusing_randomness

        return refusing_randomness(program.graph, lowering.origins)
    for origin in lowering.origins:
        if (origin.operator or "").removeprefix("onnx.").startswith(onnx_ops.RANDOM):
            where = f"{origin.operator}, {origin.position}"
            message = f"the model draws random numbers ({where}), so its values cannot be compared"
            raise InputError(message, "Pass the noise in as an input.")
    return nullcontext()


def _not_compared(names: Sequence[str]) -> str:
    return f"The model changes {joined(names)}, but its import does not: that is not compared."


def as_npz(named_arrays: Arrays) -> bytes:
    """Not numpy.savez, whose own parameters would clash with an input named `file`."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for key, array in named_arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return data.getvalue()


def without_weights(source: str) -> InputError:
    hint = "Check the model itself, without --no-weights, or IR that holds its constants."
    return InputError(f"{source} has no weights, so it cannot be run", hint)


def name_outputs(outputs: list[Array]) -> Arrays:
    if len(outputs) == 1:
        return {"output": outputs[0]}
    return {f"output[{index}]": array for index, array in enumerate(outputs)}


def read_arrays(source: StrPath | Mapping[str, Any]) -> Arrays:
    if isinstance(source, Mapping):
        from mlirinspect.pytorch.tensors import to_numpy

        return {name: to_numpy(value) for name, value in source.items()}
    check_archive(Path(source))
    try:
        with within_memory(source), open(source, "rb") as stream:  # noqa: PTH123
            if not zipfile.is_zipfile(stream):
                raise ValueError("it is not an .npz file")
            with np.load(source) as archive:
                return {name: with_bfloat16(np.asarray(archive[name])) for name in archive.files}
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {os.fspath(source)}: {cause}", _NPZ_HINT) from None
