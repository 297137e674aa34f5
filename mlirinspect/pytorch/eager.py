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
from mlirinspect.pytorch.export import quietly
from mlirinspect.pytorch.interpreter import is_random, surely_draws
from mlirinspect.pytorch.model import Model
from mlirinspect.pytorch.tensors import to_numpy, to_torch
from mlirinspect.records.origin import Origin
from mlirinspect.wording import first_line

_VALUES = (torch.Tensor, bool, int, float, complex)


class EagerModel:
    """Inputs and outputs are flat and named, in the order of the imported function's."""

    def __init__(self, model: Model) -> None:
        self._module, examples = model.module, (model.args, dict(model.kwargs))
        if isinstance(model.module, torch.export.ExportedProgram):
            if model.module.example_inputs is None:
                hint = "Save the export with its `example_inputs`, or check the model itself."
                raise InputError("the export has no example inputs, so no reference", hint)
            with quietly():
                self._module, examples = model.module.module(), model.module.example_inputs
        paths, self._structure = pytree.tree_flatten_with_path(examples)
        self._leaves = {self._input_name(path): leaf for path, leaf in paths}

    @property
    def examples(self) -> dict[str, Array]:
        return _arrays(self._leaves)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        first, second = self._call(inputs), self._call(inputs)
        for name, array in first.items():
            if array.tobytes() != second[name].tobytes():
                raise InputError(
                    f"PyTorch gives another {name} each time, so there is no reference",
                    "Pass what is random, or kept between calls, into the model as an input.",
                )
        return first

    def _call(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        leaves = [_like(leaf, inputs.get(name)) for name, leaf in self._leaves.items()]
        args, kwargs = pytree.tree_unflatten(leaves, self._structure)
        with torch.no_grad(), quietly(), contextlib.redirect_stdout(sys.stderr), self._unchanged():
            try:
                returned = self._module(*args, **kwargs)
            except Exception as error:
                cause = f"{type(error).__name__}: {first_line(error)}"
                raise InputError(
                    f"the model fails in eager PyTorch: {cause}",
                    "There is no reference for these inputs. Give others with --inputs.",
                ) from None
            paths, _ = pytree.tree_flatten_with_path(returned)
            return _arrays({f"output{pytree.keystr(path)}": leaf for path, leaf in paths})

    @contextlib.contextmanager
    def _unchanged(self) -> Iterator[None]:
        """The compiled model starts from the buffers as they were exported."""
        saved = [(buffer, buffer.clone()) for buffer in self._module.buffers()]
        try:
            yield
        finally:
            for buffer, before in saved:
                if not torch.equal(buffer, before):
                    buffer.copy_(before)

    def _input_name(self, path: Sequence[Any]) -> str:
        _, place, *inside = path
        if isinstance(place, pytree.MappingKey):
            return f"{place.key}{pytree.keystr(tuple(inside))}"
        parameters = inspect.signature(self._module.forward).parameters.values()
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
