"""The references of sources that are no PyTorch model: IR, an ONNX model and a stored check."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, MissingData, dtype_of
from mlirinspect.ir.model import Value
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.values import Rounding
from mlirinspect.reference.base import Outputs, Reference
from mlirinspect.reference.evaluators import onnx_ops
from mlirinspect.reference.inputs import Arrays, made_up_examples, shapes_beside, with_sizes_from
from mlirinspect.reference.npz import name_outputs
from mlirinspect.reference.program import Program, arrays

_MOST_GUESSES, _LARGEST_GUESS = 6, 4096


def without_weights(source: str) -> InputError:
    hint = "Check the model itself, without --no-weights, or IR that holds its constants."
    return InputError(f"{source} has no weights, so it cannot be run", hint)


class IrReference(Reference):
    """The IR is evaluated op by op. It is loaded with its weights only once they are needed."""

    _hint = "Check the model that it came from, or give other inputs with --inputs FILE.npz."

    def __init__(
        self,
        source: str,
        slots: Mapping[str, Value],
        example: Arrays | None,
        load: Callable[[], Program],
    ) -> None:
        self._source, self._load = source, load
        self.is_made_up = example is None and bool(slots)
        self.example = self._accepted(slots) if example is None else example
        self.scalars = {name for name, slot in slots.items() if "<" not in slot.type}
        self.other_shapes = shapes_beside(self.example, slots)

    @cached_property
    def _program(self) -> Program:
        return self._load()

    def on_example(self) -> Outputs:
        try:
            return Outputs(self._evaluate(self.example))
        except CannotEvaluate as error:
            raise InputError(
                f"there is no reference for {self._source}: {error}", self._hint
            ) from None

    def on(self, inputs: Arrays) -> Outputs:
        with self._refusing_undefined():
            return Outputs(self._evaluate(inputs))

    def rounded_otherwise(self, inputs: Arrays, rounding: Rounding) -> Sequence[Array]:
        return self._program.run_rounding(list(inputs.values()), rounding)

    def _evaluate(self, inputs: Arrays) -> Arrays:
        try:
            values = self._program.evaluate(list(inputs.values()))
        except MissingData:
            raise without_weights(self._source) from None
        return name_outputs(arrays(self._program.results, values))

    def _refusing_undefined(self) -> contextlib.AbstractContextManager[None]:
        if self._program.is_onnx:
            return contextlib.nullcontext()
        from mlirinspect.pytorch.modes.undefined import refusing_undefined

        return refusing_undefined()

    def _accepted(self, slots: Mapping[str, Value]) -> Arrays:
        """Without dynamic sizes there is little to choose, and the last is taken on trust."""
        candidates = made_up_examples(slots)
        is_dynamic = any("?" in each.type for each in slots.values())
        fitted = self._fitted(candidates[0], slots) if is_dynamic else ()
        for each in itertools.chain(candidates if is_dynamic else candidates[:-1], fitted):
            with contextlib.suppress(CannotEvaluate):
                self._evaluate(each)
                return each
        return candidates[0 if is_dynamic else -1]

    def _fitted(self, example: Arrays, slots: Mapping[str, Value]) -> Iterator[Arrays]:
        types = (tensor_type(value.type) for op in self._program.body for value in op.results)
        sizes = dict.fromkeys(
            n for each in types if each for n in each.shape if n and 1 < n <= _LARGEST_GUESS
        )
        yield from with_sizes_from(example, slots, list(sizes)[:_MOST_GUESSES])


class OnnxReference(IrReference):
    """ONNX Runtime runs the model as it is in its file, so a slip of the importer shows too."""

    name = onnx_ops.EVALUATOR
    reruns_the_import = True
    _hint = "If the inputs are the cause, give others with --inputs FILE.npz."

    def __init__(self, model: Any, results: Sequence[Value], *arguments: Any) -> None:
        self._session, self._results = onnx_ops.Session(model), results
        super().__init__(*arguments)

    def rounded_otherwise(self, inputs: Arrays, rounding: Rounding) -> Sequence[Array]:
        """After a fix, the IR that is run again has PyTorch's ops."""
        return super().rounded_otherwise(inputs, rounding._replace(approximates=True))

    def _evaluate(self, inputs: Arrays) -> Arrays:
        pairs = zip(self._session.run(list(inputs.values())).items(), self._results, strict=False)
        return {name: np.asarray(each, dtype_of(value.type)) for (name, each), value in pairs}

    def _refusing_undefined(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


class StoredReference(IrReference):
    """An earlier check stored what the model gave for some inputs. The IR tells the rest."""

    reruns_the_import = True

    def __init__(self, known: Sequence[tuple[Arrays, Outputs]], *arguments: Any) -> None:
        self._known = known
        super().__init__(*arguments)

    def on_example(self) -> Outputs:
        return self._recall(self.example) or super().on_example()

    def on(self, inputs: Arrays) -> Outputs:
        return self._recall(inputs) or super().on(inputs)

    def _recall(self, inputs: Arrays) -> Outputs | None:
        matching = (outputs for known, outputs in self._known if _are_same(known, inputs))
        return next(matching, None)

    def _evaluate(self, inputs: Arrays) -> Arrays:
        _, stored = self._known[0]
        return dict(zip(stored.arrays, super()._evaluate(inputs).values(), strict=True))


def _are_same(left: Arrays, right: Arrays) -> bool:
    pairs = zip(left.values(), right.values(), strict=True)
    return all(a.shape == b.shape and a.tobytes() == b.tobytes() for a, b in pairs)
