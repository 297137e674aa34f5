"""Loads a `.pt2` file, and names the ops in it that this process does not know."""

import contextlib
import importlib
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import torch

from mlirinspect.errors import InputError
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.nodes import replaced
from mlirinspect.wording import first_line, joined

_OPERATOR = re.compile(r'"torch\.ops\.(\w+)\.(\w+)\.\w+"')
_REGISTERED_BY = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "_c10d_functional": "torch.distributed._functional_collectives",
}
"""PyTorch's own ops that `import torch` may leave out, by namespace."""


def load_saved(file: Path) -> Model:
    ops = _operators_in(file)
    with warnings.catch_warnings(action="ignore"), _logged_errors() as logged:
        for namespace in {namespace for namespace, _ in ops} & _REGISTERED_BY.keys():
            importlib.import_module(_REGISTERED_BY[namespace])
        if missing := [".".join(op) for op in ops if not hasattr(getattr(torch.ops, op[0]), op[1])]:
            raise InputError(
                f"{file} uses {joined(missing)}, which no loaded module registers",
                "Name the module or .py file that does, with --import.",
            )
        try:
            return Model(torch.export.load(file))
        except Exception as error:
            hint = f"It must come from torch.export.save, and suit torch {torch.__version__}."
            cause = first_line([*logged, error][0])
            raise InputError(f"cannot load {file}: {cause}", hint) from None


def _operators_in(file: Path) -> list[tuple[str, str]]:
    """By namespace and name. Whatever is wrong with the archive, torch will say."""
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        graphs = (name for name in archive.namelist() if re.search(r"models/.*\.json$", name))
        text = "".join(archive.read(name).decode(errors="replace") for name in graphs)
        return sorted(set(_OPERATOR.findall(text)))
    return []


@contextlib.contextmanager
def _logged_errors() -> Iterator[list[BaseException]]:
    """torch only logs the real error, and raises one that says to look at the log."""
    errors: list[BaseException] = []

    def keep(record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            errors.append(record.exc_info[1])

    with replaced(logging.getLogger("torch.export"), "handle", keep):
        yield errors
