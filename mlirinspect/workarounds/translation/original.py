"""IR or ONNX as it came, with all that a translation of it has to keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch

from mlirinspect.ir import roles
from mlirinspect.ir.model import Value
from mlirinspect.ir.tensors import TensorType, tensor_type
from mlirinspect.pytorch.export import trace
from mlirinspect.pytorch.model import CannotEvaluate, Model
from mlirinspect.pytorch.signature import AsInIr
from mlirinspect.pytorch.sizes import other_shapes
from mlirinspect.pytorch.tensors import to_torch
from mlirinspect.records.origin import Origin
from mlirinspect.records.sizes import Padding
from mlirinspect.records.workaround import Place, Workaround
from mlirinspect.reference.base import Reference, Shapes
from mlirinspect.reference.inputs import Arrays
from mlirinspect.reference.padded import padded
from mlirinspect.reference.program import Program
from mlirinspect.wording import first_line
from mlirinspect.workarounds.translation.module import IrModule
from mlirinspect.workarounds.translation.reference import OfTheOriginal

Axis = tuple[int, int]
"""An axis is known by the place of its input, and by its own place in that input's shape."""

_BOTH = "both branches, and a `where` that chooses between their results"


class Translation(NamedTuple):
    model: Model
    workarounds: tuple[Workaround, ...] = ()
    """These were needed to get as far as a graph."""
    offers: tuple[str, ...] = ()
    """If the graph does not get through, these say what else could be allowed."""
    padding: Padding = ()


@dataclass(frozen=True)
class Original:
    program: Program
    """This is the import, in which each elided weight has become an argument."""
    origins: Sequence[Origin]
    reference: Reference
    elided: Arrays = field(default_factory=dict)
    """These values are made up for the last arguments."""
    can_run: bool = True
    """Otherwise the elided weights are too large, and their arrays have only shapes."""
    dimension_names: Mapping[Axis, str] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return [*self.reference.example, *self.elided]

    @property
    def example_tensors(self) -> tuple[Any, ...]:
        return tuple(map(to_torch, (self.reference.example | self.elided).values()))

    def translation_by(self, module: IrModule, padding: Padding = ()) -> Translation:
        """Trace the module that computes the same. Raise CannotEvaluate if that fails."""
        reference = OfTheOriginal(
            padded(self.reference, padding), module, self.elided, is_onnx=self.program.is_onnx
        )
        dynamic = tuple(map(_dynamic_axes, self.program.arguments))
        model = Model(
            module,
            self.example_tensors,
            dynamic_shapes=dynamic if any(dynamic) else None,
            has_weights=self.can_run,
            reference=reference,
        )
        try:
            program = trace(model)
        except CannotEvaluate:
            raise
        except Exception as error:
            raise CannotEvaluate(f"torch.export refuses it: {first_line(error)}") from None
        nodes = program.graph.find_nodes(op="placeholder")[-len(dynamic) :] if dynamic else []
        shapes = [each.meta["val"].shape for each in nodes]
        dimensions = self._dimensions(shapes)
        more: list[Shapes] = [dict(zip(self.names, x, strict=True)) for x in other_shapes(program)]
        more += [_resized(reference.example, axes) for axes in dimensions.values()]
        reference.other_shapes = _distinct([*reference.other_shapes, *more])
        model = replace(model, module=program, options=self._options(shapes), dimensions=dimensions)
        branches = sorted(module.merged_branches, key=lambda each: each.id if each else 0)
        both = Workaround("rewrite", "a branch on data", _BOTH, **placed_at(branches))
        return Translation(model, (both,) if branches else (), padding=padding)

    def _dimensions(self, traced: Sequence[Sequence[Any]]) -> dict[str, list[Axis]]:
        """An axis without a name is called INPUT:AXIS, after the first that must equal it."""
        dimensions: dict[str, list[Axis]] = {}
        by_symbol: dict[str, str] = {}
        for place, argument in enumerate(self.program.arguments):
            for axis in _dynamic_axes(argument) or ():
                size, own = traced[place][axis], f"{self.names[place]}:{axis}"
                tied = by_symbol.setdefault(str(size), own) if not isinstance(size, int) else own
                name = self.dimension_names.get((place, axis), tied)
                dimensions.setdefault(name, []).append((place, axis))
        return dimensions

    def _options(self, traced: Sequence[Sequence[Any]]) -> AsInIr:
        own = self.program.arguments[: len(self.reference.example)]
        return AsInIr(
            # The IR has been through its own importer's decompositions.
            decomposition_table="none",
            func_name=roles.symbol_name(self.program.function),
            traced=tuple(map(_as_traced, own, traced)),
            arguments=tuple(each.type for each in own),
            # ONNX's own pipeline makes the types of results as exact as it can.
            results=() if self.program.is_onnx else tuple(v.type for v in self.program.results),
        )


def placed_at(origins: Sequence[Origin | None]) -> dict[str, Any]:
    """Give the fields of a workaround that say where it applies."""
    known = (each for each in origins if each and each.file)
    places = (Place(each.file or "", each.line or 0, each.source, each.module) for each in known)
    return {"places": tuple(places), "count": len(origins)}


def _dynamic_axes(argument: Value) -> dict[int, Any] | None:
    tensor = tensor_type(argument.type)
    sizes = enumerate(tensor.shape if tensor else ())
    return {axis: torch.export.Dim.AUTO for axis, size in sizes if size is None} or None


def _as_traced(argument: Value, shape: Sequence[Any]) -> str:
    numbers = {"!torch.int": "si64", "!torch.float": "f64", "!torch.bool": "i1"}
    tensor = tensor_type(argument.type)
    sizes = tuple(size if isinstance(size, int) else None for size in shape)
    element = tensor.element if tensor else numbers[argument.type]
    return str(TensorType("!torch.vtensor", sizes, element))


def _resized(example: Arrays, axes: Sequence[Axis]) -> Shapes:
    """One dimension alone grows. If the original accepts that, the trace must not have fixed it."""
    return {
        name: tuple(
            size * 2 if (place, axis) in axes else size for axis, size in enumerate(x.shape)
        )
        for place, (name, x) in enumerate(example.items())
    }


def _distinct(shapes: Sequence[Shapes]) -> list[Shapes]:
    return list({tuple(each.values()): each for each in shapes}.values())
