"""Gives a reason the line of C++ that said it, or says why that line is not certain."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mlirinspect.diagnose.upstream.checkout import Checkout
from mlirinspect.diagnose.upstream.cpp import Definition
from mlirinspect.diagnose.upstream.messages import Position, positions_of
from mlirinspect.diagnose.upstream.patterns import TORCH_OP_CLASS, PassSource
from mlirinspect.records.blocker import NO_WORDS, Reason
from mlirinspect.records.pipeline import DECOMPOSING_PASS
from mlirinspect.records.upstream import CheckoutLine

_CONVERTER_FAILED = "no matching versioned converter"
"""ONNX's shared pattern says this, but it is the operator's own converter that needs reading."""


class RefusedOp(NamedTuple):
    op: str
    operator: str
    """If the op is a `torch.operator`, this is the operator inside it, as in `onnx.Resize`."""
    passes: tuple[str, ...]
    """These are the passes of the stage that refused it."""
    is_scalar: bool = False
    """The op neither takes nor gives a tensor."""


class ReasonFinder:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._sources: dict[str, PassSource] = {}

    def located(self, reason: Reason, refused: RefusedOp) -> Reason:
        """An op that its stage has no pattern for may have been declined by its decomposition."""
        bare = Reason(reason.text, reason.pattern)
        sources = self._sources_with(reason.pattern, [*refused.passes, DECOMPOSING_PASS])
        if not sources:
            return replace(bare, doubt="the checkout does not have this pattern")
        found = [each for source in sources for each in self._find(bare, source, refused)]
        lines = tuple(dict.fromkeys(self._checkout.cite_offset(*each) for each in found))
        if reason.text == _CONVERTER_FAILED:
            converters = (e for source in sources for e in source.converters_of(refused.operator))
            bare = replace(bare, candidates=self._first_lines(converters))
        if len(lines) == 1:
            return replace(bare, file=lines[0].file, line=lines[0].line, url=lines[0].url)
        if lines:
            return replace(bare, doubt="the pattern says this in several places", candidates=lines)
        heads = (each for source in sources for each in source.definitions_of(reason.pattern)[:1])
        doubt = "the pattern does not say this in the checkout"
        return replace(bare, doubt=doubt, candidates=self._first_lines(heads))

    def _first_lines(self, definitions: Iterable[Definition]) -> tuple[CheckoutLine, ...]:
        return tuple(self._checkout.cite_offset(each.file, each.span.start) for each in definitions)

    def _find(self, reason: Reason, source: PassSource, refused: RefusedOp) -> list[Position]:
        """A pattern that said nothing has no line but its first."""
        own = source.definitions_of(reason.pattern)
        converters = source.converters_of(refused.operator) if refused.operator else []
        if reason.text == NO_WORDS:
            return [(each.file, each.span.start) for each in converters or own[:1]]
        op_class = self._checkout.class_of(refused.op)
        excerpts = source.reached_from([*own, *converters], reason.pattern, op_class)
        return positions_of(reason.text, excerpts)

    def _sources_with(self, pattern: str, passes: Sequence[str]) -> list[PassSource]:
        """A pass has `ConvertAtenOp<AtenSortOp>` only if it names both of these classes."""
        found, classes = [], [pattern.partition("<")[0], *TORCH_OP_CLASS.findall(pattern)]
        for name in dict.fromkeys(passes) if pattern else ():
            files = self._checkout.files_used_by(name)
            if all(any(cpp_class in each.text for each in files) for cpp_class in classes):
                if name not in self._sources:
                    self._sources[name] = PassSource(files)
                found.append(self._sources[name])
        return [each for each in found if each.definitions_of(pattern)]
