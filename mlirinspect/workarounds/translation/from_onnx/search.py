"""Searches for the remedies with which an ONNX graph converts, traces and keeps its values.

It starts from the opset that `lower` advises. While a problem is left, the remedies that suit the
node to blame are tried in turn, and the first that moves the problem is kept: shape inference, a
newer opset, our own translation of the node, and ONNX's definition of it by simpler nodes. Wrong
values blame no node, so there every remedy is tried. In the end each is left out once, and stays
out if it is not missed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import onnx

from mlirinspect.errors import InputError
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.origin import Origin
from mlirinspect.records.workaround import FixRequest, Workaround
from mlirinspect.sources.onnx_file.graphs import later_definitions, nodes_in, opset_of
from mlirinspect.workarounds.rewrites.registry import replacement_in_words
from mlirinspect.workarounds.translation.from_onnx.conversion import Change, Converter, OnnxRemedy
from mlirinspect.workarounds.translation.from_onnx.nodes import OWN_NODES
from mlirinspect.workarounds.translation.from_onnx.nodes.detection import NMS
from mlirinspect.workarounds.translation.module import Untranslatable
from mlirinspect.workarounds.translation.original import Translation, placed_at

_MOST_OPSETS = 3
_PADDED = (
    "The results that have its rows are padded to {} rows, with -1 for signed integers and else "
    "with 0. One more result counts the rows in use."
)
_OFFER = f"Not tried: --allow interface, to pad the results of {NMS} to a static size."


class _Problem(NamedTuple):
    message: str
    origin: Origin | None = None
    is_of_values: bool = False

    @property
    def op_type(self) -> str:
        return ((self.origin and self.origin.operator) or "").removeprefix("onnx.")


@dataclass
class OnnxSearch:
    converter: Converter
    request: FixRequest
    progress: Progress

    def translation(self, advised_opset: int | None) -> Translation:
        """Add remedies until the model translates, or raise CannotEvaluate if none will do."""
        taken = self._first_remedies(advised_opset)
        first, outcome = set(taken), self._try(list(taken))
        while isinstance(problem := outcome, _Problem):
            remedies, outcome = self._next_remedies(problem, list(taken))
            taken |= dict.fromkeys(remedies, problem.message)
        assert isinstance(outcome, Translation)
        for remedy in [each for each in taken if each not in first][:-1]:
            without = self._try([each for each in taken if each != remedy])
            if isinstance(without, Translation):
                outcome = without
                del taken[remedy]
        newest = max((each.opset for each in taken), default=0)
        kept = (each for each in taken if each.opset in (0, newest))
        found = tuple(self._workaround(each, taken[each], outcome) for each in kept)
        could_pad = self._can_pad and "interface" not in self.request.allow
        return outcome._replace(
            workarounds=found + outcome.workarounds, offers=(_OFFER,) * could_pad
        )

    @property
    def _nodes(self) -> list[onnx.NodeProto]:
        return list(nodes_in(self.converter.graph.model.graph))

    @property
    def _can_pad(self) -> bool:
        return [each.op_type for each in self._nodes].count(NMS) == 1

    def _first_remedies(self, opset: int | None) -> dict[OnnxRemedy, str]:
        """Each remedy comes with the problem that it is for."""
        first = {}
        if opset:
            why = "it is too old for torch-mlir's patterns, or for ONNX's shape inference"
            first[OnnxRemedy(Change.OPSET, opset)] = why
        if self._can_pad and "interface" in self.request.allow:
            why = "the size of its result depends on data"
            first[OnnxRemedy(Change.STATIC_ROWS, op_type=NMS)] = why
        return first

    def _next_remedies(
        self, problem: _Problem, taken: Sequence[OnnxRemedy]
    ) -> tuple[list[OnnxRemedy], Translation | _Problem]:
        message = problem.message
        for remedies in self._proposals(problem, taken):
            if _has_moved(problem, outcome := self._try([*taken, *remedies])):
                return remedies, outcome
            if remedies[0].change is Change.OWN_NODE and problem.op_type:
                # Our own node says what it needs, which tells more than the compiler does.
                message = outcome.message if isinstance(outcome, _Problem) else message
        raise CannotEvaluate(message)

    def _try(self, remedies: Sequence[OnnxRemedy]) -> Translation | _Problem:
        self.progress.status(f"converting the ONNX graph with {len(remedies)} workarounds")
        try:
            translation = self.converter.translation_with(remedies)
            wrong = self._what_is_wrong(translation.model.reference)
        except CannotEvaluate as error:
            return _Problem(str(error), error.origin if isinstance(error, Untranslatable) else None)
        if wrong:
            return _Problem(f"converted to torch IR, it goes wrong {wrong}", is_of_values=True)
        return translation

    def _what_is_wrong(self, reference: Any) -> str:
        original = self.converter.original
        if not (self.request.run_model and original.can_run):
            return ""
        try:
            return str(reference.difference(original.program, self.request.check))
        except InputError:
            # There is no reference, which the proof will say.
            return ""

    def _proposals(
        self, problem: _Problem, taken: Sequence[OnnxRemedy]
    ) -> Iterator[list[OnnxRemedy]]:
        opset = max([opset_of(self.converter.graph.model), *(each.opset for each in taken)])
        everywhere = dict.fromkeys(each.op_type for each in self._nodes)
        suspects = [problem.op_type] if problem.op_type else list(everywhere)
        own = [OnnxRemedy(Change.OWN_NODE, op_type=x) for x in suspects if x in OWN_NODES]
        own = [each for each in own if each not in taken]
        newer = later_definitions(suspects, opset)[:_MOST_OPSETS]
        defined = [x for x in suspects if _is_defined(x, opset)]
        alone = [
            OnnxRemedy(Change.SIZES),
            *(OnnxRemedy(Change.OPSET, each) for each in newer),
            *own,
            *(OnnxRemedy(Change.DEFINITION, op_type=each) for each in defined),
        ]
        yield from ([each] for each in alone if each not in taken)
        # A definition serves every shape, so it computes with sizes.
        yield from (
            [each, alone[0]] for each in alone[len(alone) - len(defined) :] if each not in taken
        )
        if len(own) > 1:
            yield own

    def _workaround(self, remedy: OnnxRemedy, problem: str, outcome: Translation) -> Workaround:
        graph, name = self.converter.graph, f"onnx.{remedy.op_type}"
        own = replacement_in_words(OWN_NODES[remedy.op_type]) if remedy.op_type in OWN_NODES else ""
        words = {
            Change.OPSET: ("option", f"opset {opset_of(graph.model)}", f"--opset {remedy.opset}"),
            Change.SIZES: ("option", "ONNX's shape inference", "one that computes sizes ahead"),
            Change.OWN_NODE: ("rewrite", name, own),
            Change.DEFINITION: ("decomposition", name, "ONNX's definition of it by other nodes"),
            Change.STATIC_ROWS: ("interface" if outcome.padding else "rewrite", name, own),
        }
        origins = list(dict.fromkeys(x for x in graph.origins.values() if x.operator == name))
        fields = placed_at(origins) if origins else {}
        if remedy.change is Change.STATIC_ROWS and outcome.padding:
            fields["notes"] = (_PADDED.format(outcome.padding[0][2]),)
        return Workaround(*words[remedy.change], problem=problem, **fields)


def _has_moved(problem: _Problem, outcome: Translation | _Problem) -> bool:
    """A remedy that only fails in its own way at the same node has not moved the problem."""
    if not isinstance(outcome, _Problem):
        return True
    is_elsewhere = outcome.is_of_values or outcome.op_type not in ("", problem.op_type)
    return is_elsewhere and not problem.is_of_values


def _is_defined(op_type: str, opset: int) -> bool:
    try:
        schema: Any = onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        return False
    return bool(schema.has_function or schema.has_context_dependent_function)
