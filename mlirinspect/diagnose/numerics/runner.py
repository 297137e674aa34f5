"""Runs parts of a program as compiled code, and keeps count."""

from collections.abc import Sequence

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.numerics.program import Program, Values, arrays
from mlirinspect.ir.printer import print_generic
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.execution.executor import Execution, Executor


class PartRunner:
    def __init__(self, experiments: Experiments, executor: Executor) -> None:
        self.experiments = experiments
        self.passes = experiments.plan.passes
        self.executor = executor
        self.runs = 0
        self.ops_run = 0

    def execute(
        self, program: Program, known: Values, passes: Sequence[Pass] | None = None
    ) -> Execution:
        """Compile the program, and run it on the known values of its arguments."""
        self.experiments.check_budget()
        self.runs += 1
        self.ops_run += len(program.work)
        text, inputs = print_generic(program.module), arrays(program.arguments, known)
        return self.executor.run(text, self.passes if passes is None else passes, inputs)

    def results(
        self, program: Program, known: Values, passes: Sequence[Pass] | None = None
    ) -> Values | None:
        """None if the program does not lower, or does not return."""
        if not program.results:
            return {}
        outputs = self.execute(program, known, passes).outputs
        if outputs is None:
            return None
        return {value.id: array for value, array in zip(program.results, outputs, strict=True)}
