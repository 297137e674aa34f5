"""Tells what kind of source the user gave."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError, suggest
from mlirinspect.options import ModelOptions, Options
from mlirinspect.run import Run, is_run
from mlirinspect.sources.base import Source
from mlirinspect.sources.earlier_run import EarlierRun
from mlirinspect.sources.huggingface import HuggingFaceModel
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.sources.python_model import ExportedFile, LiveModel, PythonFile

_KINDS = "A source is hf:ID, a model folder, model.py[:function], .pt2, .mlir, .mlirbc, - or a run."


def resolve(source: object, args: Any, options: Options) -> Source:
    if isinstance(source, Run):
        source = source.path
    if isinstance(source, str | os.PathLike):
        if args is not None or "kwargs" in options or "dynamic_shapes" in options:
            raise InputError("example inputs and dynamic_shapes go only with a live model")
        resolved = _from_name(os.fspath(source), options)
    else:
        resolved = LiveModel(source, args, options.get("kwargs"), options.get("dynamic_shapes"))
    if not isinstance(resolved, HuggingFaceModel) and (unused := ModelOptions.chosen_in(options)):
        flag = "--" + next(iter(unused)).replace("_", "-")
        raise InputError(
            f"{flag} applies only to hf: models and model folders",
            f"Leave it out: {resolved.description} brings its own inputs.",
        )
    return resolved


def _from_name(name: str, options: Options) -> Source:
    if name == "-":
        return IRFile("stdin", sys.stdin.buffer.read())
    if name.startswith("hf:"):
        return HuggingFaceModel(name.removeprefix("hf:"), ModelOptions.pick(options))
    python = re.fullmatch(r"(.*\.py)(?::(\w+))?", name)
    path = Path(python[1] if python else name)
    if not name or not path.exists():
        raise InputError(f"{name!r} does not exist", _hint_for_missing(path))
    if is_run(path):
        return EarlierRun(Run(path))
    if path.is_dir():
        if not (path / "config.json").is_file():
            raise InputError(
                f"{path} is neither a run nor a model folder with a config.json", _KINDS
            )
        return HuggingFaceModel(name, ModelOptions.pick(options))
    if python:
        return PythonFile(path, python[2] or "build")
    if path.suffix == ".pt2":
        return ExportedFile(path)
    return IRFile.open(path)


def _hint_for_missing(path: Path) -> str:
    if re.fullmatch(r"[\w-]+/[\w.-]+", path.as_posix()) and not path.parent.exists():
        return f"For a model on Hugging Face, write hf:{path.as_posix()}."
    nearest = suggest(str(path), map(str, path.parent.glob("*")))
    return nearest if nearest.startswith("Did") else _KINDS
