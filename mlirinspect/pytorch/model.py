"""A model with its example inputs. Importing this file does not load torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from mlirinspect.errors import InputError
from mlirinspect.records.options import ImportOptions
from mlirinspect.records.sizes import Sizes


class Prepared(NamedTuple):
    """Decomposed programs that are ready for the importer."""

    programs: Mapping[int | None, Any]
    """There is one for each size that workarounds serve, and otherwise one, at None."""
    legal_ops: tuple[str, ...] = ()
    """The compiler is not to decompose these ops."""
    sizes: Sizes | None = None


class Workarounds(Protocol):
    """Workarounds take the place of the decompositions, between the export and the import."""

    name: str

    def exporter(self) -> Callable[..., Any] | None:
        """Return what stands in for `torch.export.export` where the model branches on values."""

    def prepare(self, traced: Any, chosen_table: Mapping[Any, Any] | str | None) -> Prepared:
        """Apply the workarounds to a traced program, or raise InputError if they do not suit it."""


@dataclass(frozen=True)
class Model:
    module: Any
    """This is a `torch.nn.Module` or a `torch.export.ExportedProgram`."""
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    dynamic_shapes: Any = None
    has_weights: bool = True
    options: ImportOptions = field(default_factory=ImportOptions)
    ranges: Mapping[str, tuple[float, float] | None] = field(default_factory=dict)
    """These inputs are known to stay within a range, or with None to stay as in the example."""
    dimensions: Mapping[str, Sequence[tuple[int, int]]] = field(default_factory=dict)
    """These name dynamic axes, each by its input's place among the flat inputs and its number."""
    reference: Any = None
    """A model that was traced from IR or ONNX is held to this `Reference`, and not to itself."""
    workarounds: Workarounds | None = None
    """Only the import has these. Whatever runs the model in PyTorch runs the original."""


class CannotEvaluate(Exception):
    """PyTorch has no such op, or refuses these operands."""


def model_of(module: object, args: Any, dynamic_shapes: Any, kwargs: Mapping[str, Any]) -> Model:
    import torch

    if isinstance(module, Model):
        return module
    if not isinstance(module, torch.nn.Module | torch.export.ExportedProgram):
        raise InputError(
            f"a {type(module).__name__} is not a model",
            "Give a torch.nn.Module with its example inputs, or an ExportedProgram.",
        )
    if isinstance(args, Mapping):
        return Model(module, (), {**args, **kwargs}, dynamic_shapes)
    if not isinstance(args, tuple | list):
        args = () if args is None else (args,)
    return Model(module, tuple(args), kwargs, dynamic_shapes)
