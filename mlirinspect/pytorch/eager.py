"""Runs a model in eager PyTorch: the reference that the compiled model is held to."""

import contextlib
import inspect
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array
from mlirinspect.pytorch.calls import (
    STATE_KINDS,
    Mode,
    call_module,
    call_program,
    input_places,
    is_same,
)
from mlirinspect.pytorch.export import quietly
from mlirinspect.pytorch.internals import pytree
from mlirinspect.pytorch.model import CannotEvaluate, Model
from mlirinspect.pytorch.tensors import to_numpy, to_torch
from mlirinspect.wording import first_line

_VALUES = (torch.Tensor, bool, int, float, complex)


class EagerModel:
    """Inputs and outputs are flat and named, in the order of the imported function's.

    That function first returns the new values of the inputs, buffers and parameters that the model
    writes to. `signature`, the `graph_signature` of what was imported, says which.
    """

    def __init__(self, model: Model, signature: Any) -> None:
        self._model, examples = model.module, (model.args, dict(model.kwargs))
        if isinstance(self._model, torch.export.ExportedProgram):
            if self._model.example_inputs is None:
                hint = "Save the export with its `example_inputs`, or check the model itself."
                raise InputError("the export has no example inputs, so no reference", hint)
            examples = self._model.example_inputs
        paths, self._structure = pytree.tree_flatten_with_path(examples)
        self._leaves = {self._input_name(path): leaf for path, leaf in paths}
        written = [
            (STATE_KINDS[spec.kind], spec.target)
            for spec in signature.output_specs
            if spec.kind in STATE_KINDS
        ]
        names, places = list(self._leaves), input_places(signature)
        self._attributes = [target for kind, target in written if kind != "input"]
        self.state = [
            f"{kind} {names[places[target]] if kind == 'input' else target}"
            for kind, target in written
        ]
        """These outputs are state, as in "buffer keys"."""
        self.input_names = names
        self.scalars = {name for name in self.examples if not torch.is_tensor(self._leaves[name])}

    @property
    def examples(self) -> dict[str, Array]:
        return _arrays(self._leaves)

    def leaves(self, inputs: Mapping[str, Array]) -> list[Any]:
        """Turn arrays into the model's flat inputs. Those that no array stands for stay."""
        return [_like(leaf, inputs.get(name)) for name, leaf in self._leaves.items()]

    def call(self, inputs: Mapping[str, Array], mode: Mode) -> tuple[dict[str, Array], set[str]]:
        """Return the outputs, and the names of all state that changed. May raise CannotEvaluate."""
        leaves = self.leaves(inputs)
        with (
            torch.no_grad(),
            torch.random.fork_rng(devices=()),
            quietly(),
            contextlib.redirect_stdout(sys.stderr),
        ):
            try:
                if isinstance(self._model, torch.export.ExportedProgram):
                    call = call_program(self._model, leaves, self._attributes, mode)
                else:
                    call = call_module(self._model, leaves, self._structure, self._attributes, mode)
            except Exception as error:
                raise CannotEvaluate(f"{type(error).__name__}: {first_line(error)}") from None
        after = dict(zip(self._leaves, call.inputs, strict=True))
        state = {}
        for title in self.state:
            kind, _, name = title.partition(" ")
            state[title] = (after if kind == "input" else call.attributes)[name]
        changed = {f"buffer {path}" for path in call.attributes.keys() - self._attributes} | {
            f"input {name}"
            for name, leaf in after.items()
            if torch.is_tensor(leaf) and not is_same(leaf, to_torch(inputs[name]))
        }
        return _arrays(state | call.outputs), changed

    def _input_name(self, path: Sequence[Any]) -> str:
        _, place, *inside = path
        if isinstance(place, pytree.MappingKey):
            return f"{place.key}{pytree.keystr(tuple(inside))}"
        if isinstance(self._model, torch.export.ExportedProgram):
            named = self._model.module_call_graph[0].signature.forward_arg_names or []
        else:
            parameters = inspect.signature(self._model.forward).parameters.values()
            named = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        name = named[place.idx] if place.idx < len(named) else f"arg{place.idx}"
        return f"{name}{pytree.keystr(tuple(inside))}"


def _like(example: Any, array: Array | None) -> Any:
    """A model may write to its inputs, so it gets a copy, with the same strides."""
    if array is None:
        return example
    return to_torch(array).clone() if isinstance(example, torch.Tensor) else array.item()


def _arrays(leaves: Mapping[str, Any]) -> dict[str, Array]:
    try:
        values = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, _VALUES)}
        return {name: to_numpy(leaf).copy(order="K") for name, leaf in values.items()}
    except (RuntimeError, TypeError) as error:
        hint = "check needs dense tensors with real values: not meta, fake, sparse or quantized."
        raise InputError(
            f"cannot read the model's inputs or outputs: {first_line(error)}", hint
        ) from None
