"""A model with its example inputs. Importing this file does not load torch."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError
from mlirinspect.wording import first_line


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


def model_of(module: object, args: Any, dynamic_shapes: Any, kwargs: Mapping[str, Any]) -> Model:
    import torch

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


def load_saved(file: Path) -> Model:
    """From a `.pt2` file."""
    import torch

    # torch logs the traceback of each format that it tries.
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        return Model(torch.export.load(file))
    except Exception as error:
        hint = f"It must come from torch.export.save, and suit torch {torch.__version__}."
        raise InputError(f"cannot load {file}: {first_line(error)}", hint) from None
    finally:
        logging.disable(level)
