"""A run's steps, grouped as the strip of stages and the list of passes show them."""

from dataclasses import dataclass
from itertools import groupby

from mlirinspect.records.failure import Kind
from mlirinspect.records.pipeline import SOURCE_STAGE
from mlirinspect.run import Run, Step


@dataclass(frozen=True)
class StageView:
    name: str
    state: str
    """The state is lowered, failed, incomplete or unreached."""
    steps: tuple[Step, ...] = ()
    planned: int = 0
    """This counts the stage's passes, whether they ran or not."""
    leaves_ops: bool = False
    """The stage failed for the ops that are left over at its end, though every pass ran."""

    @property
    def passes(self) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if step.pass_name)

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps if step.pass_name)


def stages_of(run: Run) -> list[StageView]:
    plan = run.manifest.plan
    import_failed = run.failure is not None and run.failure.kind is Kind.IMPORT
    if run.manifest.complete and not run.steps and not import_failed:
        # Of some recorded calls, only the verdict is kept.
        return []
    if import_failed:
        plan = run.manifest.pipeline.between(SOURCE_STAGE, run.manifest.options.to)
    planned = {stage.name: len(stage.passes) for stage in plan.stages} if plan else {}

    stages = []
    for name, group in groupby(run.steps, lambda step: step.stage):
        steps = tuple(group)
        done = sum(step.pass_name is not None for step in steps)
        count = max(planned.pop(name, 0), done)
        cut_short = done < count and run.status == "incomplete"
        failed = _ends_in_failure(run, steps[-1])
        state = "failed" if failed else "incomplete" if cut_short else "lowered"
        stages.append(StageView(name, state, steps, count, leaves_ops(run, steps[-1])))
    if not stages:
        stages.append(StageView(SOURCE_STAGE, "failed" if import_failed else "incomplete"))
    # Without an import, named pipelines were never expanded, so their length is unknown.
    return stages + [
        StageView(name, "unreached", planned=0 if import_failed else count)
        for name, count in planned.items()
        if count
    ]


def _ends_in_failure(run: Run, step: Step) -> bool:
    """A pass that erases the whole program reports no failure, but ends the run with one."""
    failure = run.failure
    if failure and not failure.pass_name and not run.check and step is run.steps[-1]:
        return step.failed or step.stage == failure.stage
    return step.failed


def leaves_ops(run: Run, step: Step) -> bool:
    """The step is marked as failed for what its stage left over, and not for its pass."""
    return step.failed and run.failure is not None and run.failure.kind is Kind.LEFTOVER


def is_quiet(step: Step) -> bool:
    """A step is quiet if it changed nothing and said nothing. Lists fold it away."""
    return not (step.changed or step.failed or step.diagnostics)
