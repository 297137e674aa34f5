"""Turns a compiled model that went wrong into blockers.

The model is compiled again in pieces that return every value, and each op's result is compared
with what PyTorch makes of the very same operands. An op that stands out is a suspect. It is blamed
only if it is also wrong given right inputs, and if that alone spoils an output when PyTorch
computes the rest. If no op is, the model is bisected for a few that are wrong together.

Take `softmax(pixels / 255)` on bytes. Both results differ from PyTorch's, but the softmax is right
for the operand that it got, so only the division is a suspect. Compiled alone it is still wrong,
and PyTorch's softmax of that result is outside the tolerance: the division is the blocker.
"""

from collections.abc import Iterable
from dataclasses import replace

from mlirinspect.diagnose.numerics.attribution import UNDETERMINED
from mlirinspect.diagnose.numerics.culprits import Culprit, CulpritSearch
from mlirinspect.diagnose.numerics.judge import Compared
from mlirinspect.diagnose.numerics.loading import load_program
from mlirinspect.diagnose.numerics.part_runner import PartRunner
from mlirinspect.diagnose.numerics.trace import Trace
from mlirinspect.ir import roles
from mlirinspect.ir.model import Op
from mlirinspect.ir.tensors import is_tensor
from mlirinspect.progress import Progress
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.origin import Origin
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.records.values import Check, ErrorPoint
from mlirinspect.reference.program import Values, arrays

_ONLY_ROUNDS = "Its own error is no more than rounding: the model is sensitive to that here."
_IMPORT_DIFFERS = "The imported IR already differs from the model, before any pass runs."


class Blame:
    """The attributes fill as `search` goes, so that they hold something if time runs out."""

    def __init__(self, compared: Compared, runner: PartRunner) -> None:
        assert compared.failure
        self._compared = compared
        self._criterion = compared.criterion.as_returned(compared.results)
        self._runner = runner
        self._lowering = runner.experiments.lowering
        self._errors: tuple[ErrorPoint, ...] = ()
        self.notes = list(compared.check.notes)
        self.failure = compared.failure
        self.model = load_program(
            self._lowering.source_file,
            runner.experiments.toolchain,
            runner.experiments.limits,
            weights=True,
        ).serving(list(compared.criterion.inputs.values()))
        runner.model = self.model
        self.right: Values = {}
        """PyTorch computes this for each value of the model."""
        self.culprits: list[Culprit] = []

    def search(self, progress: Progress) -> None:
        """Search for the ops at fault. This may raise CannotEvaluate and OutOfTime."""
        progress.status("evaluating the model op by op")
        self.right = self.model.evaluate(list(self._criterion.inputs.values()))
        expected, results = arrays(self.model.results, self.right), self._compared.results
        if self._criterion.judge(expected).wrong:
            self.notes.append(_IMPORT_DIFFERS)
            if results:
                self.failure = replace(self.failure, stage=SOURCE_STAGE)
        search = CulpritSearch(self.model, self.right, self._runner, self._differs)
        if not results:
            progress.status(f"{self.failure.message}: bisecting the model")
            self.culprits = list(filter(None, [search.ending_like(self.failure)]))
            if not self.culprits:
                self.notes.append("No small part of the model ends in the same way by itself.")
        elif self.failure.stage != SOURCE_STAGE or self._criterion.differ(expected, results):
            self._find_wrong_ops(search, progress)

    @property
    def check(self) -> Check:
        return replace(
            self._compared.check,
            errors=self._errors,
            notes=tuple(self.notes),
            model_runs=round(1 + self._runner.ops_run / max(len(self.model.work), 1), 2),
            experiments=self._runner.runs,
        )

    def blocker(self, culprit: Culprit) -> Blocker:
        *others, op = culprit.ops
        others += [each for each in self.model.quantisers(culprit.ops) if each not in culprit.ops]
        operands = ", ".join(each.type for each in self.model.feeds(op) if is_tensor(each.type))
        places = dict.fromkeys(self.origins([op, *culprit.twins]))
        return Blocker(
            op.name,
            replace(self.failure, stage=UNDETERMINED) if self._compared.results else self.failure,
            count=len(places),
            origins=tuple(places | dict.fromkeys(self.origins(others))),
            types=f"({operands}) -> {', '.join(each.type for each in op.results)}",
            together_with=tuple(dict.fromkeys(map(roles.title, others))),
            notes=(_ONLY_ROUNDS,) if culprit.only_rounds else (),
        )

    def origins(self, ops: Iterable[Op]) -> tuple[Origin, ...]:
        return tuple(self._lowering.origins[each] for op in ops for each in op.origins)

    def _differs(self, values: Values) -> bool:
        outputs = (arrays(self.model.results, each) for each in (self.right, values))
        return self._criterion.differ(*outputs)

    def _find_wrong_ops(self, search: CulpritSearch, progress: Progress) -> None:
        trace = Trace(self.model, self.right)
        try:
            trace.record(self._runner, progress)
        finally:
            self._errors = trace.points
        progress.status("trying the ops that stand out on right inputs")
        culprits = list(search.wrong_alone(trace)) or list(search.demoted_together())
        if not culprits and not search.only_accumulates(trace):
            progress.status("no op is wrong alone: bisecting the model")
            culprits = list(filter(None, [search.by_bisection()]))
        if not culprits:
            self.notes.append(_why_no_culprit(self._differs(trace.values)))
        for origin in self.origins(search.harmless):
            where = f"{origin.title} at {origin.position}"
            self.notes.append(f"{where} is off too, but not by enough to spoil an output.")
        position = self.model.work.index
        self.culprits = sorted(
            culprits, key=lambda each: (each.how == "magnified", position(each.ops[-1]))
        )


def _why_no_culprit(wrong_in_pieces: bool) -> str:
    if wrong_in_pieces:
        return (
            "No op is at fault: each is right given right inputs, and their rounding builds up. "
            "Allow for it with --rtol and --atol."
        )
    return (
        "No op was found at fault: the model is right when it is compiled in pieces, "
        "and no few ops go wrong together."
    )
