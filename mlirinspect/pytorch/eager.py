"""Runs a model in eager PyTorch: the reference that the compiled model is held to."""

import contextlib
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array
from mlirinspect.ir.graph import Graph
from mlirinspect.pytorch.calls import (
    STATE_KINDS,
    Mode,
    call_module,
    call_program,
    input_places,
    is_same,
)
from mlirinspect.pytorch.export import quietly
from mlirinspect.pytorch.interpreter import is_random, surely_draws
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.tensors import to_numpy, to_torch
from mlirinspect.records.origin import Origin
from mlirinspect.wording import first_line

_VALUES = (torch.Tensor, bool, int, float, complex)
_AS_IT_IS = contextlib.nullcontext()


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
        """The names of the outputs that are state, as in "buffer keys"."""
        self.lost_state: set[str] = set()
        """What `run` saw the model change, though the export does not return it."""

    @property
    def examples(self) -> dict[str, Array]:
        return _arrays(self._leaves)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        (first, changed), (second, _) = self._call(inputs), self._call(inputs)
        for name, array in first.items():
            if array.tobytes() != second[name].tobytes():
                raise InputError(
                    f"PyTorch gives another {name} each time, so there is no reference",
                    "Pass what is random, or kept between calls, into the model as an input.",
                )
        self.lost_state = changed - first.keys()
        return first

    def run_in(self, inputs: Mapping[str, Array], mode: Mode) -> list[Array]:
        """The outputs under a mode that changes the arithmetic. Empty if the model then fails."""
        with contextlib.suppress(InputError):
            return list(self._call(inputs, mode)[0].values())
        return []

    def _call(
        self, inputs: Mapping[str, Array], mode: Mode = _AS_IT_IS
    ) -> tuple[dict[str, Array], set[str]]:
        """The outputs, and the names of all state that changed."""
        leaves = [_like(leaf, inputs.get(name)) for name, leaf in self._leaves.items()]
        with torch.no_grad(), quietly(), contextlib.redirect_stdout(sys.stderr):
            try:
                if isinstance(self._model, torch.export.ExportedProgram):
                    call = call_program(self._model, leaves, self._attributes, mode)
                else:
                    call = call_module(self._model, leaves, self._structure, self._attributes, mode)
            except Exception as error:
                cause = f"{type(error).__name__}: {first_line(error)}"
                raise InputError(
                    f"the model fails in eager PyTorch: {cause}",
                    "There is no reference for these inputs. Give others with --inputs.",
                ) from None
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


@contextlib.contextmanager
def refusing_randomness(graph: Graph, origins: Sequence[Origin]) -> Iterator[None]:
    # A model that seeds itself, or has its own generator, leaves the global one as it was.
    drawn = (origins[each] for op in graph.work if surely_draws(op, graph) for each in op.origins)
    drawing = next(drawn, None)
    if not drawing:
        with torch.random.fork_rng(devices=()):
            before = torch.get_rng_state()
            yield
            if torch.equal(before, torch.get_rng_state()):
                return
        drawing = next((each for each in origins if is_random(each.operator or each.op)), None)
    where = f" ({drawing.title}, {drawing.position})" if drawing else ""
    raise InputError(
        f"the model draws random numbers{where}, so its values cannot be compared",
        "Call .eval() on it to turn dropout off, or pass the noise in as an input.",
    )


def _like(example: Any, array: Array | None) -> Any:
    """A copy with the same strides, since a model may write to its inputs."""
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
