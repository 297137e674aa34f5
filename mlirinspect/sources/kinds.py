"""Tells what kind of source the user gave."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError, did_you_mean
from mlirinspect.ir.mending import Unpacked, check_size, mend
from mlirinspect.records.file_limits import (
    MAX_SETTINGS_BYTES,
    check_archive,
    refuse_larger,
    within_memory,
)
from mlirinspect.records.options import ModelOptions, OnnxOptions, Options
from mlirinspect.records.origin import public_path
from mlirinspect.run import Run, is_run
from mlirinspect.run.format import BYTECODE_MAGIC
from mlirinspect.sources.base import Source
from mlirinspect.sources.dump_log.reader import Log, dump_files, find_header, is_plain_log
from mlirinspect.sources.dump_log.source import DumpLog
from mlirinspect.sources.huggingface import HuggingFaceModel
from mlirinspect.sources.ir_file import IRFile
from mlirinspect.sources.onnx_file.source import OnnxFile
from mlirinspect.sources.pasted_error import ir_or_error
from mlirinspect.sources.python_model import ExportedFile, LiveModel, PythonFile
from mlirinspect.sources.recorded_run import source_of

_KINDS = (
    "A source is hf:ID, a model folder, model.py[:function], .pt2, .onnx, .mlir, .mlirbc, -, "
    "a dump log or a run."
)


def resolve(source: object, args: Any, options: Options) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, str | os.PathLike):
        if args is not None or "kwargs" in options or "dynamic_shapes" in options:
            raise InputError("example inputs and dynamic_shapes go only with a live model")
        with within_memory(source):
            resolved = _from_name(os.fspath(source), options)
    else:
        resolved = LiveModel(source, args, options.get("kwargs"), options.get("dynamic_shapes"))
    resolved.check_options(options)
    if "part" in options and not resolved.parts:
        hint = "--part is for a lit file with `// -----` lines."
        raise InputError(f"{resolved.description} has no parts", hint)
    return resolved


def _from_name(name: str, options: Options) -> Source:
    if name == "-":
        if sys.stdin.isatty():
            raise InputError("- stands for standard input, and nothing is piped in", _KINDS)
        return _from_content(Unpacked(sys.stdin.buffer, "stdin"), None)
    if name.startswith("hf:"):
        return HuggingFaceModel(name.removeprefix("hf:"), ModelOptions.pick(options))
    python = re.fullmatch(r"(.*\.py)(?::(\w+))?", name)
    path = Path(python[1] if python else name)
    if not name or not path.exists():
        raise InputError(f"{name!r} does not exist", _hint_for_missing(path))
    if is_run(path):
        return source_of(Run(path))
    if path.is_dir():
        if (config := path / "config.json").is_file():
            refuse_larger(config, config.stat().st_size, MAX_SETTINGS_BYTES)
            return HuggingFaceModel(name, ModelOptions.pick(options))
        if files := dump_files(path):
            return DumpLog(str(path), Log.of_files(files))
        kinds = "a run, a model folder with a config.json, or a folder of dumps"
        raise InputError(f"{path} is not {kinds}", _KINDS)
    if python:
        refuse_larger(path, path.stat().st_size, MAX_SETTINGS_BYTES)
        return PythonFile(path, python[2] or "build")
    if path.suffix.lower() == ".pt2":
        check_archive(path)
        return ExportedFile(path)
    if path.suffix.lower() == ".onnx":
        return OnnxFile(path, OnnxOptions.pick(options))
    try:
        with path.open("rb") as stream:
            return _from_content(Unpacked(stream, name), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _from_content(content: Unpacked, path: Path | None) -> Source:
    on_disk = path if path and path.is_file() and not content.gzipped else None
    if content.head.startswith(BYTECODE_MAGIC):
        return IRFile(content.name, on_disk or content.whole())
    notes: tuple[str, ...] = ()
    if not is_plain_log(content):
        if on_disk:
            check_size(content.name, on_disk.stat().st_size)
        mended = mend(content)
        if not find_header(mended.text):
            return ir_or_error(content.name, mended)
        notes = mended.note(public_path(content.name))
        content = Unpacked.of(mended.text.encode(), content.name)
    log = Log.of_stream(content)
    if len(log.dumps) == 1 and not log.tells_of_failure:
        # One dump that came with its header is IR to be lowered.
        return IRFile(content.name, log.only_dump(), notes)
    return DumpLog(content.name, log, notes)


def _hint_for_missing(path: Path) -> str:
    if re.fullmatch(r"[\w-]+/[\w.-]+", path.as_posix()) and not path.parent.exists():
        return f"For a model on Hugging Face, write hf:{path.as_posix()}."
    return did_you_mean(str(path), map(str, path.parent.glob("*"))) or _KINDS
