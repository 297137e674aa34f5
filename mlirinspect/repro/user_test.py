"""The repro of whatever the user's own test looks for."""

from collections.abc import Iterator

from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.user_command import last_words, run_on
from mlirinspect.errors import InputError
from mlirinspect.ir import roles
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module
from mlirinspect.ir.weights.stand_ins import is_weight_among, with_stand_ins
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.findings import NewFile
from mlirinspect.records.origin import with_public_paths
from mlirinspect.repro.finish import REPRO, Example, Problem, Replayed
from mlirinspect.repro.mlir import tidy


class UserTest(Problem):
    """This problem starts from the last step of a lowering that succeeded."""

    folder = "test"

    def __init__(self, command: str, experiments: Experiments) -> None:
        self._command = command
        self._verdicts: dict[str, bool] = {}
        self.experiments = experiments
        with experiments.off_budget():
            for module in self._starts():
                ir = tidy(experiments.custom_syntax(module) or "")
                if (first := run_on(command, ir, experiments.limits)).ending.status == 0:
                    break
        if first.ending.status != 0:
            raise InputError(
                f"the test does not hold for the IR to be reduced: {last_words(first)}",
                "It must exit with 0 while the IR still shows the problem; {} stands for the file.",
            )
        super().__init__(self._blocker_in(module), module, -1, experiments)

    def fails(self, example: Example) -> bool:
        ir = self.experiments.custom_syntax(example.module)
        if ir and ir not in self._verdicts:
            self._verdicts[ir] = self._holds(tidy(ir))
        return bool(ir and self._verdicts[ir])

    def replay(self, example: Example, ir: str) -> Replayed | None:
        file = NewFile("repro", REPRO, ir.encode(), with_public_paths(self._command))
        return Replayed(self._blocker_in(example.module), (file,)) if self._holds(ir) else None

    def _starts(self) -> Iterator[Module]:
        """A model's twin comes first. What is cut from the model itself is private."""
        experiments, passes = self.experiments, self.experiments.plan.passes
        origins = experiments.lowering.origins
        if any(each.is_weight for each in origins):
            twin = with_stand_ins(experiments.source().module, is_weight_among(origins))
            yield from filter(None, [experiments.lower(twin, passes)])
            self.is_private = True
        yield experiments.source(passes).module

    def _holds(self, ir: str) -> bool:
        return run_on(self._command, ir, self.experiments.limits).ending.status == 0

    def _blocker_in(self, module: Module) -> Blocker:
        graph, lowering = Graph(module), self.experiments.lowering
        ops = graph.work or graph.functions or [module.root]
        origins = dict.fromkeys(each for op in reversed(ops) for each in op.origins)
        message = f"the test holds: {with_public_paths(self._command)}"
        return Blocker(
            ops[-1].name,
            Failure(Kind.ERROR, message, lowering.steps[-1].stage),
            count=1,
            origins=tuple(lowering.origins[each] for each in origins),
            together_with=tuple(dict.fromkeys(map(roles.title, ops[:-1]))),
        )
