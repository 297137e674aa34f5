"""Holds a compiled model to its reference: on the example, and then on generated inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlirinspect.diagnose.engine import Engine
from mlirinspect.diagnose.numerics.attribution import UNDETERMINED
from mlirinspect.errors import InputError
from mlirinspect.ir.arrays import Array, dtype_of, is_inexact
from mlirinspect.records.check_request import CheckRequest
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.records.values import Check, Rounding, Tried
from mlirinspect.reference.base import Reference
from mlirinspect.reference.criterion import Criterion, Judgement
from mlirinspect.reference.generation import InputSet, check_ranges, generated_inputs
from mlirinspect.reference.inputs import PLAIN_TYPES_HINT, Arrays, in_form_of, in_forms_of, takes
from mlirinspect.reference.program import Program
from mlirinspect.reference.ties import TieBreaker
from mlirinspect.reference.tolerance import NARROWED
from mlirinspect.runtime import Executable
from mlirinspect.wording import counted, joined

_MADE_UP = "The source has no example, so all inputs are generated. check --inputs takes real ones."
# The attribute lets the function through ONNX's stage too.
_IDENTITY = """\
func.func @main(%x: {0}) -> {0} attributes {{torch.onnx_meta.opset_version = 17 : si64}} {{
  return %x : {0}
}}"""


@dataclass(frozen=True)
class Compared:
    """How a model did on the first inputs on which it went wrong, or else on its example."""

    check: Check
    failure: Failure | None
    inputs: InputSet
    criterion: Criterion
    results: Sequence[Array]
    """There are none if the compiled code did not return."""
    unproved: tuple[str, ...] = ()
    """These say what could not be compared."""


class Judge:
    """A judge serves any number of programs that should all compute what the reference does."""

    def __init__(self, reference: Reference, request: CheckRequest) -> None:
        """Raise InputError if the reference has no result for its example."""
        check_ranges(request.ranges, reference)
        self.reference, self.request = reference, request
        name = "made-up values" if reference.is_made_up else "the example"
        self.example = InputSet(
            name, reference.example, reference.on_example(), reference.is_made_up
        )

    def require_comparable(self, program: Program, origins: Sequence[Origin]) -> None:
        """Raise InputError if no value of the program can be compared with the reference's."""
        for result in program.results:
            if dtype_of(result.type) is None:
                message = f"check cannot compare a result of type {result.type}"
                raise InputError(message, PLAIN_TYPES_HINT)
        if len(self.arguments(self.example, program)) != len(program.arguments):
            raise InputError("check cannot pass the model all of its inputs", PLAIN_TYPES_HINT)
        if not 0 < len(outputs := self.example.expected.arrays) == len(program.results):
            counts = f"the model returns {len(outputs)} values and the IR {len(program.results)}"
            raise InputError(f"the outputs cannot be compared: {counts}", PLAIN_TYPES_HINT)
        if len(self._random_outputs(program)) == len(outputs):
            raise InputError(
                f"{_draws(program, origins)}, so its values cannot be compared",
                "Call .eval() on it to turn dropout off, or pass the noise in as an input.",
            )

    def verdict(
        self, program: Program, origins: Sequence[Origin], executable: Executable, runtime: str
    ) -> Compared:
        """`executable` is the compiled program, and `runtime` names what runs it."""
        tried, decisive = list[Tried](), None
        for each in self._input_sets(program):
            compared = self._compare(each, program, executable)
            tried += compared.check.tried_on
            decisive = compared if compared.failure or not decisive else decisive
            if compared.failure:
                break
        assert decisive
        notes = decisive.check.notes + (_MADE_UP,) * self.reference.is_made_up
        check = replace(decisive.check, tried_on=tuple(tried), notes=notes, runtime=runtime)
        unproved = []
        if random := self._random_outputs(program):
            unproved.append(f"{_draws(program, origins)}, so {joined(random)} cannot be compared")
        return replace(decisive, check=check, unproved=tuple(unproved))

    def refuse_what_is_cut_off(self, program: Program, engine: Engine) -> None:
        """A pipeline may narrow 64 bits to 32. A function that returns its argument shows if so."""
        inputs = self.arguments(self.example, program)
        for (name, array), argument in zip(inputs.items(), program.arguments, strict=True):
            if not (narrow := NARROWED.get(array.dtype.name)):
                continue
            with np.errstate(all="ignore"):
                cut = array.astype(narrow)
            lost = np.isinf(cut) & np.isfinite(array) if is_inexact(array.dtype) else cut != array
            if lost.any():
                with engine.compiled(_IDENTITY.format(argument.type)) as identity:
                    returned = identity([array]).outputs
                if returned and returned[0].dtype == narrow:
                    raise InputError(
                        f"the input '{name}' holds {array[lost][0]}, which does not fit the "
                        f"{narrow} that this pipeline narrows it to",
                        "Give smaller values with --inputs, or use a pipeline that keeps 64 bits.",
                    )

    def _input_sets(self, program: Program) -> Iterator[InputSet]:
        yield self.example
        if not self.request.example_only:
            for each in generated_inputs(self.reference, self.request.ranges):
                # A workaround may have made the sizes static.
                if all(map(takes, program.arguments, self.arguments(each, program).values())):
                    yield each

    def arguments(self, given: InputSet, program: Program) -> Arrays:
        """A workaround may have dropped frozen Python numbers, or made pairs of complex ones."""
        dropped = self.reference.scalars if len(program.arguments) < len(given.inputs) else ()
        kept = {name: each for name, each in given.inputs.items() if name not in dropped}
        return in_forms_of(program.arguments, kept)

    def expected(self, given: InputSet, program: Program) -> Arrays:
        """Give the reference's outputs in the form in which the program returns them."""
        return in_forms_of(program.results, given.expected.arrays)

    def _random_outputs(self, program: Program) -> list[str]:
        pairs = zip(self.example.expected.arrays, program.results, strict=True)
        return [name for name, value in pairs if value.id in program.random_sources]

    def _compare(self, given: InputSet, program: Program, executable: Executable) -> Compared:
        def rerun(rounding: Rounding) -> list[Array]:
            outputs = self.reference.rounded_otherwise(given.inputs, rounding)
            return list(map(in_form_of, program.results, outputs))

        criterion = Criterion(
            self.arguments(given, program),
            self.expected(given, program),
            rerun,
            tuple(map(program.precision, program.results)),
            tuple(dtype_of(each.type) for each in program.results),
            self.request.rtol,
            self.request.atol,
            given.is_generated,
            self._random_outputs(program),
            self.reference.reruns_the_import,
            [n for n, each in enumerate(program.results) if each.id not in program.varying],
        )
        execution = executable(list(criterion.inputs.values()))
        results, failure = criterion.with_signs(execution.outputs or ()), execution.failure
        lost, unstable = tuple(given.expected.lost_state), 0
        check = Check(reference=self.reference.name, lost_state=lost)
        if results:
            judgement = criterion.judge(results)
            if execution.levels and (judgement.wrong or judgement.unstable):
                at_ties = self._at_ties(given, criterion, results, execution.levels())
                # A real error is told by the plain reference, whose outputs the run stores.
                if at_ties and not (at_ties.wrong and judgement.wrong):
                    judgement = at_ties
            check = replace(check, outputs=judgement.comparisons, notes=judgement.notes)
            unstable = judgement.unstable
            if wrong := judgement.wrong:
                failure = Failure(Kind.MISMATCH, f"{wrong.name} {wrong.summary}", UNDETERMINED)
            elif lost:
                failure = _lost(lost)
        tried = given.tried(matches=not failure, unstable=unstable)
        return Compared(replace(check, tried_on=(tried,)), failure, given, criterion, results)

    def _at_ties(
        self, given: InputSet, plain: Criterion, results: Sequence[Array], levels: Sequence[Array]
    ) -> Judgement | None:
        """Judge the results by a reference that rounds its ties as the compiled model did."""
        ties, exact = TieBreaker(levels), Rounding(0, steps=0)

        def rerun(rounding: Rounding) -> Sequence[Array]:
            return plain.rerun(rounding._replace(break_ties=ties))

        if not levels or not (outputs := rerun(exact)):
            return None
        followed, unguided = ties.followed, exact._replace(break_ties=TieBreaker(()))
        # The import stands in for the reference here, so it must be right itself.
        if plain.reruns_the_import and plain.judge(plain.rerun(unguided)).wrong:
            return None
        named = dict(zip(plain.outputs, outputs, strict=True))
        judgement = replace(plain, outputs=named, rerun=rerun, _reruns={}).judge(results)
        note = (
            f"On {given.name}, the compiled model rounds {counted(followed, 'level')} the other "
            "way at a tie, so the reference was made to do the same."
        )
        return replace(judgement, notes=(*judgement.notes, *[note] * bool(followed)))


def _lost(state: Sequence[str]) -> Failure:
    message = (
        f"the model changes {joined(state)}, but its import does not, so the next call is wrong"
    )
    return Failure(
        Kind.MISMATCH, message, SOURCE_STAGE, detail="Have the model return the new value."
    )


def _draws(program: Program, origins: Sequence[Origin]) -> str:
    op = next(filter(None, (program.random_sources.get(each.id) for each in program.results)))
    places = (
        f" ({origins[each].operator or origins[each].op}, {origins[each].position})"
        for each in op.origins
    )
    return f"the model draws random numbers{next(places, '')}"
