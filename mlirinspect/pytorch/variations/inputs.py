"""A model with a dimension made static, or with inputs of another dtype.

An input is given by its place among the tensors of the flattened example inputs.
"""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.export import Dim

from mlirinspect.pytorch.internals import inputs_by_name, map_inputs_and_shapes, pytree
from mlirinspect.pytorch.model import Model


def tensors_of(model: Model) -> list[Any]:
    """An `ExportedProgram` gives no tensors, as it cannot be exported again."""
    if not isinstance(model.module, torch.nn.Module):
        return []
    return list(filter(torch.is_tensor, pytree.tree_leaves((model.args, dict(model.kwargs)))))


def dimensions_of(model: Model) -> Mapping[str, Sequence[tuple[int, int]]]:
    """Map each named dimension to its axes. Here an input's place is among all the flat inputs."""
    if model.dimensions or not (model.dynamic_shapes and tensors_of(model)):
        return model.dimensions
    leaves = pytree.tree_leaves((model.args, dict(model.kwargs)))
    named: dict[str, list[tuple[int, int]]] = {}

    def note(_: object, value: Any, spec: Any) -> None:
        for axis, dim in _by_dimension(value, spec).items():
            if name := _root(dim):
                places = (n for n, leaf in enumerate(leaves) if leaf is value)
                named.setdefault(name, []).extend((place, axis) for place in places)

    map_inputs_and_shapes(note, *_examples_and_shapes(model), tree_name="inputs")
    return named


def with_static(model: Model, axes: Collection[tuple[int, int]]) -> Model:
    """These dimensions get the example's sizes, and so do those that must equal them."""
    tensors = tensors_of(model)
    chosen = {(id(tensors[place]), dimension) for place, dimension in axes}
    named: set[str | None] = set()

    def note_names(_: object, value: Any, spec: Any) -> None:
        dims = _by_dimension(value, spec).items()
        named.update(_root(dim) for number, dim in dims if (id(value), number) in chosen)

    def edit(_: object, value: Any, spec: Any) -> Any:
        if not torch.is_tensor(value):
            return spec
        return {
            number: _allowing_static(dim)
            for number, dim in _by_dimension(value, spec).items()
            if (id(value), number) not in chosen and _root(dim) not in named - {None}
        }

    examples, shapes = _examples_and_shapes(model)
    map_inputs_and_shapes(note_names, examples, shapes, tree_name="inputs")
    edited = map_inputs_and_shapes(edit, examples, shapes, tree_name="inputs")
    return replace(model, dynamic_shapes=edited)


def with_dtype(model: Model, places: Collection[int], name: str, *, weights: bool) -> Model:
    """With `weights`, the weights of the inputs' dtype change too, in a copy of the module."""
    tensors, module, dtype = tensors_of(model), model.module, getattr(torch, name)
    chosen = [tensors[place] for place in places]
    cast = {id(each): (each.real if each.is_complex() else each).to(dtype) for each in chosen}
    args, kwargs = pytree.tree_map(
        lambda each: cast.get(id(each), each), (model.args, model.kwargs)
    )
    if weights:
        old = chosen[0].dtype
        copies = {id(t): t.to(dtype) if t.dtype == old else t for t in module.buffers()} | {
            id(t): torch.nn.Parameter(t.to(dtype), t.requires_grad) if t.dtype == old else t
            for t in module.parameters()
        }
        module = copy.deepcopy(module, copies)
    shapes = model.dynamic_shapes and _examples_and_shapes(model)[1]
    return replace(model, module=module, args=args, kwargs=kwargs, dynamic_shapes=shapes)


def _examples_and_shapes(model: Model) -> tuple[Any, Any]:
    """Return two trees of one structure, whichever form `dynamic_shapes` was given in."""
    call, shapes = (model.module, model.args, dict(model.kwargs)), model.dynamic_shapes
    if isinstance(shapes, torch.export.ShapesCollection | torch.export.AdditionalInputs):
        shapes = shapes.dynamic_shapes(*call)
    examples = inputs_by_name(*call)
    is_in_order = isinstance(shapes, tuple | list)
    return type(shapes)(examples.values()) if is_in_order else examples, shapes


def _by_dimension(value: Any, spec: Any) -> dict[int, Any]:
    if not (torch.is_tensor(value) and spec):
        return {}
    pairs = spec.items() if isinstance(spec, dict) else enumerate(spec)
    return {number % value.dim(): dim for number, dim in pairs}


def _root(dim: Any) -> str | None:
    """Name a `Dim`, or the one that it is derived from."""
    return getattr(dim, "root", dim).__name__ if isinstance(dim, Dim) else None


def _allowing_static(dim: Any) -> Any:
    """`Dim.DYNAMIC` would fail the export if it were tied to a dimension that is now static."""
    is_required = getattr(dim, "type", None) is Dim.DYNAMIC.type
    return replace(dim, type=Dim.AUTO.type) if is_required else dim
