"""The options that all verbs share. They mean the same on the command line and in the API."""

import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, ClassVar, Self, TypedDict

from mlirinspect.errors import InputError, unknown
from mlirinspect.progress import Progress

StrPath = str | PathLike[str]
LEGAL_OP = re.compile(r"(?!torch\.)\w+(\.\w+)+")
_NUMBERS: dict[str, Any] = {
    **dict.fromkeys(("jobs", "seq_len", "part", "opset"), int),
    **dict.fromkeys(("timeout", "budget"), int | float),
}


class Options(TypedDict, total=False):
    """Keyword arguments of the verbs that take a source. docs/api.md describes each."""

    pipeline: StrPath | None
    pass_pipeline: str | None
    set: Sequence[str]
    skip: Sequence[str]
    backend_legal_ops: Sequence[str] | str | None
    iree_flags: Sequence[str] | str | None
    from_: str | None
    to: str | None
    part: int | None
    opt: StrPath | None
    then_wheel: bool
    no_reasons: bool
    torch_mlir: StrPath | None
    timeout: float | None
    memory_limit: int | str | None
    jobs: int | None
    budget: float | None
    output: StrPath | None
    force: bool
    no_source: bool
    task: str | None
    seq_len: int | None
    dynamic: Sequence[str] | str
    attention_mask: bool
    trust_remote_code: bool
    no_weights: bool
    random_weights: bool
    decode: bool
    dtype: str | None
    revision: str | None
    config: Sequence[str] | str
    dim: Sequence[str] | str
    opset: int | None
    decomposition_table: Mapping[Any, Any] | str | None
    strict: bool
    import_symbolic_shape_expressions: bool
    experimental_support_mutation: bool
    func_name: str | None
    import_: Sequence[str] | str
    workarounds: StrPath | None
    kwargs: Mapping[str, Any] | None
    dynamic_shapes: Any
    progress: Progress


def given(options: Options) -> Options:
    """Check the options' names, and drop those that were left at "not given"."""
    for name in options:
        if name not in Options.__annotations__:
            raise unknown("option", name, Options.__annotations__)
    chosen: Any = {name: value for name, value in options.items() if not _is_blank(value)}
    for name, kind in _NUMBERS.items():
        value = chosen.get(name, 1)
        if not (isinstance(value, kind) and 0 < value < math.inf):
            number = "a whole number" if kind is int else "a finite number"
            raise InputError(f"{flag_of(name)} must be {number} above 0, not {value!r}")
    if "memory_limit" in chosen:
        chosen["memory_limit"] = parse_size(chosen["memory_limit"])
    for name in ("set", "skip", "dynamic", "config", "dim", "backend_legal_ops", "import_"):
        if name in chosen:
            value = chosen[name]
            chosen[name] = (value,) if isinstance(value, str) else tuple(value)
    if "backend_legal_ops" in chosen:
        chosen["backend_legal_ops"] = _op_names(chosen["backend_legal_ops"])
    if not isinstance(flags := chosen.get("iree_flags", ""), str):
        chosen["iree_flags"] = shlex.join(map(str, flags))
    if not isinstance(chosen.get("decomposition_table", ""), str | Mapping):
        hint = "Give a dict from ops to functions, or text such as 'default,-aten.gelu'."
        raise InputError("decomposition_table is no table", hint)
    checked: Options = chosen
    return checked


def _op_names(lists: Sequence[object]) -> tuple[str, ...]:
    """torch-mlir ignores a name that is spelt in any other way."""
    names = tuple(name.strip() for each in lists for name in str(each).split(","))
    for name in names:
        if not LEGAL_OP.fullmatch(name):
            hint = "Write an op as the IR does, but without 'torch.': aten.upsample_nearest2d.vec"
            raise InputError(f"'{name}' cannot be one of the backend-legal ops", hint)
    return names


def flag_of(name: str) -> str:
    return "--" + name.strip("_").replace("_", "-")


def flags_for(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is not None:
                yield from [flag_of(name)] if each is True else [flag_of(name), str(each)]


def _is_blank(value: object) -> bool:
    return value is None or value is False or (isinstance(value, list | tuple) and not value)


def parse_size(size: int | str) -> int:
    """Read a size such as 4G, 512MiB or a number of bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", str(size).strip().lower())
    amount = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if amount < 1 << 20:
        raise InputError(f"'{size}' is not a memory limit", "Write it with a unit: 4G or 512M.")
    return amount


@dataclass(frozen=True)
class _Group:
    @classmethod
    def chosen_in(cls, options: Options) -> dict[str, Any]:
        names = {field.name for field in fields(cls)}
        return {name: value for name, value in options.items() if name in names}

    @classmethod
    def pick(cls, options: Options) -> Self:
        return cls(**cls.chosen_in(options))


@dataclass(frozen=True)
class SourceOptions(_Group):
    """A group of options that only one kind of source takes."""

    applies_to: ClassVar[str]


@dataclass(frozen=True)
class ModelOptions(SourceOptions):
    """How a Hugging Face model and its example inputs are built."""

    applies_to = "hf: models and model folders"

    task: str | None = None
    seq_len: int | None = None
    dynamic: tuple[str, ...] = ()
    attention_mask: bool = False
    trust_remote_code: bool = False
    no_weights: bool = False
    random_weights: bool = False
    decode: bool = False
    dtype: str | None = None
    revision: str | None = None
    config: tuple[str, ...] = ()


@dataclass(frozen=True)
class OnnxOptions(SourceOptions):
    """How an ONNX model is changed before it is imported."""

    applies_to = ".onnx files"

    dim: tuple[str, ...] = ()
    opset: int | None = None


@dataclass(frozen=True)
class ImportOptions(SourceOptions):
    """How any PyTorch model is imported. All but the last two are `fx.export_and_import`'s."""

    applies_to = "PyTorch models, as they are imported"

    decomposition_table: Mapping[Any, Any] | str | None = None
    strict: bool = False
    import_symbolic_shape_expressions: bool = False
    experimental_support_mutation: bool = False
    func_name: str | None = None
    import_: tuple[str, ...] = ()
    """These modules or Python files are imported first, for the ops that they register."""
    workarounds: StrPath | None = None


SOURCE_OPTIONS = (ModelOptions, OnnxOptions)


@dataclass(frozen=True)
class LoweringOptions(_Group):
    """What a run keeps of its options, for whatever is done with it later."""

    set: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    from_: str | None = None
    to: str | None = None
    timeout: float = 120.0
    memory_limit: int | None = None
    """The limit is in bytes. None stands for half of the machine's memory."""
    no_source: bool = False
    backend_legal_ops: tuple[str, ...] = ()
    iree_flags: str | None = None

    @property
    def edits_passes(self) -> bool:
        return bool(self.set or self.skip or self.backend_legal_ops)
