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
from mlirinspect.pytorch.internals import serializer
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.nodes import replaced
from mlirinspect.pytorch.saved import custom_ops
from mlirinspect.pytorch.saved.containers import load_structure
from mlirinspect.wording import first_line, joined

_OPERATOR = re.compile(r'"torch\.ops\.(\w+)\.(\w+)\.\w+"')
REGISTERED_BY = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "_c10d_functional": "torch.distributed._functional_collectives",
}
"""These modules register PyTorch's own ops that `import torch` may leave out, by namespace."""


def load_saved(file: Path) -> Model:
    with warnings.catch_warnings(action="ignore"), _logged_errors() as logged:
        _register_ops_of(file)
        try:
            with replaced(serializer(), "treespec_loads", load_structure):
                return Model(torch.export.load(file))
        except Exception as error:
            hint = f"It must come from torch.export.save, and suit torch {torch.__version__}."
            cause = first_line([*logged, error][0])
            raise InputError(f"cannot load {file}: {cause}", hint) from None


def _register_ops_of(file: Path) -> None:
    graphs = b"".join(_members(file, r"models/.*\.json$"))
    ops = sorted(set(_OPERATOR.findall(graphs.decode(errors="replace"))))

    def missing() -> list[str]:
        return [".".join(op) for op in ops if not hasattr(getattr(torch.ops, op[0]), op[1])]

    for namespace in {namespace for namespace, _ in ops} & REGISTERED_BY.keys():
        importlib.import_module(REGISTERED_BY[namespace])
    problems: dict[str, str] = {}
    for packed in _members(file, f"/{custom_ops.FILE}$") if missing() else ():
        problems |= custom_ops.restore_ops(packed)
    if names := missing():
        why = (f" ({each})" for op, each in problems.items() if op.replace("::", ".") in names)
        raise InputError(
            f"{file} uses {joined(names)}, which no loaded module registers{next(why, '')}",
            "Name the module or .py file that does, with --import.",
        )


def _members(file: Path, pattern: str) -> list[bytes]:
    """Read the archive's files with such names. If the archive is damaged, torch will say so."""
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return [archive.read(name) for name in archive.namelist() if re.search(pattern, name)]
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
