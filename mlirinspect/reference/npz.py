"""Named arrays in `.npz` files."""

import io
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, with_bfloat16
from mlirinspect.records.file_limits import check_archive, within_memory
from mlirinspect.records.options import StrPath
from mlirinspect.reference.inputs import Arrays

_NPZ_HINT = "Write it with numpy.savez, with one array for each input of the model."


def as_npz(named_arrays: Arrays) -> bytes:
    """numpy.savez will not do: its own parameters would clash with an input named `file`."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for key, array in named_arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return data.getvalue()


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
