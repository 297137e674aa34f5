"""Runs parts of a program as compiled code, and keeps count."""

from collections.abc import Sequence
from dataclasses import replace

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.ir.arrays import dtype_of, with_sign_of
from mlirinspect.ir.printer import print_generic
from mlirinspect.ir.tensors import tensor_type
from mlirinspect.records.pipeline import Pass
from mlirinspect.reference.program import Program, Values, arrays
from mlirinspect.runtime import Execution


class PartRunner:
    def __init__(self, experiments: Experiments) -> None:
        self.experiments = experiments
        self.passes = experiments.plan.passes
        self.model: Program | None = None
        """The parts are cut from this."""
        self.runs = 0
        self.ops_run = 0

    def execute(
        self, program: Program, known: Values, passes: Sequence[Pass] | None = None, text: str = ""
    ) -> Execution:
        """Compile the program, or this text of it, and run it on its arguments' known values."""
        self.runs += 1
        self.ops_run += len(program.work)
        exposed = _outer_elements(program) - _outer_elements(self.model or program)
        passes = self.experiments.runtime.passes_for_part(
            self.passes if passes is None else passes, exposed
        )
        with self.experiments.compiled(text or print_generic(program.module), passes) as executable:
            execution = executable(arrays(program.arguments, known))
        dtypes = (dtype_of(each.type) for each in program.results)
        return replace(
            execution,
            outputs=execution.outputs and tuple(map(with_sign_of, dtypes, execution.outputs)),
        )

    def results(
        self, program: Program, known: Values, passes: Sequence[Pass] | None = None
    ) -> Values | None:
        """Return None if the program does not lower, or does not return."""
        if not program.results:
            return {}
        outputs = self.execute(program, known, passes).outputs
        if outputs is None:
            return None
        return {value.id: array for value, array in zip(program.results, outputs, strict=True)}


def _outer_elements(program: Program) -> set[str]:
    tensors = (tensor_type(each.type) for each in (*program.arguments, *program.results))
    return {each.element for each in tensors if each}
