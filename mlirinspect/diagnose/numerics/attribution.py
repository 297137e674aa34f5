"""Which stage and pass make a repro wrong, as far as experiments show it."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.diagnose.explain.other_pipelines import other_routes, whose_fault
from mlirinspect.diagnose.numerics.part_runner import PartRunner
from mlirinspect.diagnose.numerics.wrong_part import Repro
from mlirinspect.errors import MlirInspectError
from mlirinspect.ir import roles
from mlirinspect.ir.arrays import Array, MissingData, with_sign_of
from mlirinspect.ir.model import Module
from mlirinspect.ir.printer import print_generic
from mlirinspect.pytorch.model import CannotEvaluate
from mlirinspect.records.pipeline import SOURCE_STAGE, Pass, Pipeline, shipped_pipelines
from mlirinspect.reference.program import Program, arrays

UNDETERMINED = "undetermined"


@dataclass
class Attribution:
    stages: tuple[str, ...]
    """No experiment has cleared these stages."""
    pass_name: str | None = None
    evidence: list[str] = field(default_factory=list)
    other_pipelines: dict[str, bool] = field(default_factory=dict)
    advised_options: dict[str, int | str] = field(default_factory=dict)
    """With these options the repro is right, and the whole model still lowers."""
    notes: tuple[str, ...] = ()

    @property
    def stage(self) -> str:
        return self.stages[0] if len(self.stages) == 1 else UNDETERMINED


@dataclass(frozen=True)
class _PassEffect:
    """What a pass did to the repro."""

    applied: Pass
    after: Module
    rewrites_culprit: bool


def attribute(
    repro: Repro, origins: Sequence[int], plan: Pipeline, runner: PartRunner
) -> Attribution:
    """Find the stage and the pass that make the repro wrong. `origins` are the ops at fault."""
    inquiry = _Inquiry(repro, runner)
    with contextlib.suppress(OutOfTime):
        if plan.has_phases:
            inquiry.vary_the_phases(plan)
        else:
            inquiry.conduct(origins, plan)
    return inquiry.found


class _Inquiry:
    def __init__(self, repro: Repro, runner: PartRunner) -> None:
        self._repro = repro
        self._runner = runner
        self.found = Attribution(_stages_of(runner.passes))

    def conduct(self, origins: Sequence[int], plan: Pipeline) -> None:
        changes = list(self._changes(origins))
        suspects = self._evaluate_each(changes)
        cleared_stages = self._try_other_pipelines(plan)
        if (first := next((c for c in changes if "decompose" in c.applied.name), None)) and (
            first not in suspects or len(suspects) == 1
        ):
            self._try_without(first.applied.name, say=True)
        if len(suspects) > 1:
            suspects = self._leave_each_out(suspects, cleared_stages)
        if suspects:
            self.found.stages = _stages_of([each.applied for each in suspects])
        rewriting = [each for each in suspects if each.rewrites_culprit]
        if len(suspects) == 1:
            self.found.pass_name = suspects[0].applied.name
        elif len(self.found.stages) == len(rewriting) == 1:
            self.found.pass_name = rewriting[0].applied.name
            self.found.evidence.append(
                f"Of the passes not cleared, only {self.found.pass_name} rewrites the op."
            )
        if (name := self.found.pass_name) and self._try_without(name):
            self._advise({"skip": name}, plan.without_pass(name).passes)

    def vary_the_phases(self, plan: Pipeline) -> None:
        """No phase can be left out or evaluated, so change the flags, and what enters the first."""
        self._try_other_pipelines(plan)
        found, passes = self.found, self._runner.passes
        toolchain = self._runner.experiments.toolchain
        for other in toolchain.alternatives(passes, self._repro.program.module):
            if self._is_right(other.passes):
                found.stages = other.stages or found.stages
                found.evidence.append(f"The values are right {other.change}.")
                self._advise(other.options, other.passes)
                if other.cause:
                    found.notes = (other.cause,)
                    return
                break
        own_route_is_right = found.other_pipelines.get("linalg")
        found.notes = whose_fault(own_route_is_right)
        if passes[0].phase and passes[0].stage in found.stages and own_route_is_right is not None:
            to_linalg = self._routes(plan)["linalg"].between(SOURCE_STAGE, "linalg").passes
            right = self._is_right([*to_linalg, *passes]) if own_route_is_right else None
            if right or not own_route_is_right:
                found.stages = found.stages[:1]
            elif right is not None:
                found.stages = found.stages[1:] or found.stages
            if right is not None:
                outcome = "right" if right else "wrong too"
                found.evidence.append(f"Given torch-mlir's own linalg, the values are {outcome}.")

    def _advise(self, options: Mapping[str, str], passes: Sequence[Pass]) -> None:
        experiments = self._runner.experiments
        if options and experiments.lowers(experiments.source().module, passes):
            self.found.advised_options = dict(options)

    def _changes(self, origins: Sequence[int]) -> Iterator[_PassEffect]:
        def made_of_culprit(module: Module) -> Counter[str]:
            ops = (op for op in module.walk() if not set(origins).isdisjoint(op.origins))
            return Counter(op.name for op in ops if not roles.is_glue(op.name))

        before = self._repro.program.module
        for each in self._runner.passes:
            if not (after := self._runner.experiments.lower(before, [each])):
                return
            if print_generic(after) != print_generic(before):
                yield _PassEffect(
                    each, after, bool(made_of_culprit(after) - made_of_culprit(before))
                )
            before = after

    def _evaluate_each(self, changes: list[_PassEffect]) -> list[_PassEffect]:
        """Keep the passes after the last IR that evaluates right, up to the first that is wrong."""
        compiled, start = self._repro.run(self._runner), 0
        for index, change in enumerate(changes):
            if (values := self._evaluated(change.after)) is None:
                continue
            if self._repro.judge(values).matches:
                start = index + 1
            elif compiled and self._repro.judge(values, against=compiled).matches:
                suspects = changes[start : index + 1]
                self.found.evidence.append(
                    f"Evaluated op by op, the IR is right before {suspects[0].applied.name} and "
                    f"wrong after {'it' if len(suspects) == 1 else change.applied.name}."
                )
                return suspects
        if start < len(changes):
            following = changes[start].applied.name
            self.found.evidence.append(f"Evaluated op by op, the IR is right before {following}.")
        return changes[start:]

    def _evaluated(self, module: Module) -> list[Array] | None:
        if not any(op.name == "func.func" for op in module.root.children):
            return None
        program = Program(module)
        try:
            values = arrays(program.results, program.evaluate(list(self._repro.inputs.values())))
        except (CannotEvaluate, MissingData):
            return None
        return list(map(with_sign_of, (each.dtype for each in self._repro.expected), values))

    def _try_other_pipelines(self, plan: Pipeline) -> set[str]:
        """The last stage is cleared if another pipeline, which ends in the same one, is right."""
        cleared = set()
        for name, pipeline in self._routes(plan).items():
            other = pipeline.between(SOURCE_STAGE, None)
            if (right := self._is_right(other.passes)) is not None:
                self.found.other_pipelines[name] = right
                if right:
                    cleared.add(other.stages[-1].name)
        return cleared

    def _routes(self, plan: Pipeline) -> dict[str, Pipeline]:
        """A plan of phases has no first stage to lend, so the source decides which one fits."""
        if plan.has_phases:
            return other_routes(plan, self._repro.program.module)
        return {name: each for name, each in shipped_pipelines().items() if name != plan.name}

    def _leave_each_out(
        self, suspects: list[_PassEffect], cleared_stages: set[str]
    ) -> list[_PassEffect]:
        """Keep the pass without which the values are right, or else those that must run."""
        names = dict.fromkeys(each.applied.name for each in suspects)
        verdicts = {name: self._try_without(name) for name in names}
        if curing := [each for each in suspects if verdicts[each.applied.name]]:
            # Leaving out an earlier pass may only keep a later one from applying.
            last = curing[-1].applied.name
            self.found.evidence.append(f"Without {last} the values are right.")
            return [next(each for each in curing if each.applied.name == last)]
        needed = [each for each in suspects if verdicts[each.applied.name] is None]
        return [each for each in needed if each.applied.stage not in cleared_stages] or needed

    def _try_without(self, name: str, *, say: bool = False) -> bool | None:
        right = self._is_right([each for each in self._runner.passes if each.name != name])
        if say:
            outcome = {True: "the values are right", False: "the values are still wrong"}
            what = "it does not lower" if right is None else outcome[right]
            self.found.evidence.append(f"Without {name} {what}.")
        return right

    def _is_right(self, passes: Sequence[Pass]) -> bool | None:
        try:
            actual = self._repro.run(self._runner, passes)
        except MlirInspectError:
            # The toolchain lacks a pass, or what is left cannot be called.
            return None
        return None if actual is None else self._repro.judge(actual).matches


def _stages_of(passes: Sequence[Pass]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.stage for each in passes))
