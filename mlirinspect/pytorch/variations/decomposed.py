"""A model's traced graph, run with only some of its ops replaced by their decompositions."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from mlirinspect.importing.provenance import PythonPlace
from mlirinspect.ir.arrays import Array
from mlirinspect.pytorch.decompositions import Table, table_for
from mlirinspect.pytorch.eager import EagerModel
from mlirinspect.pytorch.export import trace
from mlirinspect.pytorch.internals import TorchDispatchMode, enable_python_dispatcher
from mlirinspect.pytorch.model import CannotEvaluate, Model
from mlirinspect.pytorch.nodes import lines_inside_blocks, place_of
from mlirinspect.wording import first_line


@dataclass(frozen=True)
class DecomposedCall:
    """A call of an op that the decomposition table has."""

    node: Any
    op: str
    """The op is written as in `aten.silu.default`."""
    place: PythonPlace


class TracedGraph:
    def __init__(self, model: Model, signature: Any, inputs: Mapping[str, Array]) -> None:
        try:
            program = trace(model)
        except Exception as error:
            raise CannotEvaluate(f"a second export failed: {first_line(error)}") from None
        self._table = table_for(model.options.decomposition_table)
        self._graph = EagerModel(Model(program), signature)
        self._inputs = dict(zip(self._graph.examples, inputs.values(), strict=True))
        self.eager = _outputs_of(EagerModel(model, signature), inputs, contextlib.nullcontext())
        """These are the model's own outputs. If it was built anew, so were its weights."""
        graphs = (m for m in program.graph_module.modules() if isinstance(m, torch.fx.GraphModule))
        nodes = (node for each in graphs for node in each.graph.nodes if node.op == "call_function")
        self.calls = [
            DecomposedCall(n, str(n.target), place_of(n)) for n in nodes if n.target in self._table
        ]

    def outputs(self, decomposed: Sequence[DecomposedCall]) -> list[Array]:
        """There are no outputs if the graph cannot be run with these calls decomposed."""
        return _outputs_of(
            self._graph, self._inputs, self._replacing([each.node for each in decomposed])
        )

    @contextlib.contextmanager
    def _replacing(self, nodes: Sequence[Any]) -> Iterator[None]:
        targets = {node: node.target for node in nodes}
        try:
            for node, op in targets.items():
                node.target = partial(self._in_full, op)
            # Blocks under no_grad must be interpreted too, or they would run their generated code.
            with lines_inside_blocks():
                yield
        finally:
            for node, op in targets.items():
                node.target = op

    def _in_full(self, op: Any, /, *args: Any, **kwargs: Any) -> Any:
        with enable_python_dispatcher():
            return _Decomposing(self._table).__torch_dispatch__(op, (), args, kwargs)


class _Decomposing(TorchDispatchMode):  # type: ignore[misc]
    """This mode applies the table again to what a decomposition calls, as an export does."""

    def __init__(self, table: Table) -> None:
        super().__init__()
        self._table = table

    def __torch_dispatch__(
        self, op: Any, _: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = NotImplemented
        if op in self._table:
            with self:
                result = self._table[op](*args, **(kwargs or {}))
        return op(*args, **(kwargs or {})) if result is NotImplemented else result


def _outputs_of(model: EagerModel, inputs: Mapping[str, Array], mode: Any) -> list[Array]:
    with contextlib.suppress(CannotEvaluate):
        return list(model.call(inputs, mode)[0].values())
    return []
