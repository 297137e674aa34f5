"""A model with its example inputs. Importing this file does not load torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Model:
    module: Any
    """A `torch.nn.Module`, or a `torch.export.ExportedProgram`."""
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    dynamic_shapes: Any = None
    has_weights: bool = True


class CannotEvaluate(Exception):
    """PyTorch has no such op, or refuses these operands."""
