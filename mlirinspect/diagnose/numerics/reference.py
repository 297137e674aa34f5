"""What a model is run on, and what PyTorch makes of it."""

import io
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlirinspect.diagnose.lowering import Lowering
from mlirinspect.diagnose.numerics.program import Program, arrays
from mlirinspect.errors import InputError, did_you_mean
from mlirinspect.ir.arrays import Array, MissingData, describe, dtype_of, is_inexact, with_bfloat16
from mlirinspect.ir.model import Value
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.pytorch.model import CannotEvaluate, Model
from mlirinspect.records.options import StrPath
from mlirinspect.run import format

Arrays = dict[str, Array]

_NPZ_HINT = "Write it with numpy.savez, with one array for each input of the model."


@dataclass(frozen=True)
class Reference:
    inputs: Arrays
    outputs: Arrays

    @classmethod
    def of_model(
        cls, model: Model, program: Program, lowering: Lowering, given: Arrays | None
    ) -> "Reference":
        from mlirinspect.pytorch.eager import EagerModel, refusing_randomness

        eager = EagerModel(model)
        inputs = eager.examples
        if len(inputs) != len(program.arguments):
            hint = "Wrap the model so that it takes only tensors and numbers."
            raise InputError(f"check cannot pass {lowering.manifest.name} all of its inputs", hint)
        if given is not None:
            inputs = _fit(given, dict(zip(inputs, program.arguments, strict=True)))
        with refusing_randomness(program.graph, lowering.origins):
            return cls(inputs, eager.run(inputs))

    @classmethod
    def of_ir(cls, program: Program, lowering: Lowering, given: Arrays | None) -> "Reference":
        """PyTorch evaluates the IR op by op. The program must hold its weights."""
        from mlirinspect.pytorch.eager import refusing_randomness

        if given is None and program.arguments:
            raise InputError(
                f"there is no reference for {lowering.manifest.name}: it has no example inputs",
                "Check the PyTorch model itself, or give inputs with --inputs FILE.npz.",
            )
        given = given or {}
        names = list(given) if len(given) == len(program.arguments) else []
        slots = {f"arg{index}": value for index, value in enumerate(program.arguments)}
        if names and not slots.keys() & names:
            slots = dict(zip(names, program.arguments, strict=True))
        inputs = _fit(given, slots)
        try:
            with refusing_randomness(program.graph, lowering.origins):
                outputs = arrays(program.results, program.evaluate(list(inputs.values())))
        except MissingData:
            raise without_weights(lowering.manifest.source) from None
        except CannotEvaluate as error:
            message = f"there is no reference for {lowering.manifest.source}: {error}"
            raise InputError(message, "Check the PyTorch model that it came from.") from None
        return cls(inputs, name_outputs(outputs))

    @classmethod
    def stored_in(cls, folder: Path) -> "Reference | None":
        files = [folder / format.INPUTS, folder / format.EXPECTED]
        return cls(*map(read_arrays, files)) if all(file.is_file() for file in files) else None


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
    try:
        with open(source, "rb") as stream:  # noqa: PTH123
            if not zipfile.is_zipfile(stream):
                raise ValueError("it is not an .npz file")
            with np.load(source) as archive:
                return {name: with_bfloat16(np.asarray(archive[name])) for name in archive.files}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {os.fspath(source)}: {cause}", _NPZ_HINT) from None


def _fit(given: Arrays, slots: Mapping[str, Value]) -> Arrays:
    """By name, or in order if the arrays were saved without names."""
    if list(given) == [f"arr_{index}" for index in range(len(slots))]:
        given = dict(zip(slots, given.values(), strict=True))
    takes = f"The model takes: {', '.join(slots) or 'nothing'}."
    for name in given.keys() - slots.keys():
        message = f"--inputs has '{name}', which is no input of the model"
        raise InputError(message, did_you_mean(name, slots) or takes)
    for name in slots.keys() - given.keys():
        raise InputError(f"--inputs lacks '{name}'", takes)
    return {name: _as_argument(name, given[name], slot) for name, slot in slots.items()}


def _as_argument(name: str, array: Array, slot: Value) -> Array:
    tensor, dtype = tensor_type(slot.type), dtype_of(slot.type)
    if dtype is None:
        raise InputError(f"check cannot pass a {slot.type} into the compiled model")
    shape = tensor.shape if tensor else ()
    wanted = f"{dtype.name}{tensor.sizes.replace(',', ', ') if tensor else '[]'}"
    problem = f"--inputs has '{name}' as {describe(array)}, but the model takes {wanted}"
    sizes = zip(shape, array.shape, strict=False)
    if len(shape) != array.ndim or any(size not in (None, own) for size, own in sizes):
        hint = "Only dimensions that were exported as dynamic can differ from the example's."
        raise InputError(problem, hint)
    if array.dtype == dtype:
        return array
    # NumPy makes float64 and int64 by default. Floats may be rounded; all else must stay exact.
    if array.dtype.kind in "biuf" and (
        is_inexact(dtype) or (array.dtype.kind != "f" and (array.astype(dtype) == array).all())
    ):
        return array.astype(dtype)
    raise InputError(problem, f"Save it as {dtype.name}.")
