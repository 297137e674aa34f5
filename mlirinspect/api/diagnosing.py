"""Takes the blockers of a run from the search to the store, saving after each phase."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from mlirinspect.diagnose.engine import OutOfTime
from mlirinspect.diagnose.experiments import Experiments
from mlirinspect.diagnose.root_causes.search import root_causes
from mlirinspect.progress import Progress
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.findings import NewBlocker, NewFile
from mlirinspect.records.options import Options
from mlirinspect.records.pipeline.passes import OWN_PASSES
from mlirinspect.records.root_cause import RootCause
from mlirinspect.repro.finish import Depth, Problem, draft, finish
from mlirinspect.repro.pinning import pin_problems
from mlirinspect.run.store import RunStore
from mlirinspect.sources import Source
from mlirinspect.sources.onnx_file.source import OnnxFile
from mlirinspect.views.issue import issue_text

INTERRUPTED = "the diagnosis was interrupted; the same command takes it up again"


def diagnose_failure(
    store: RunStore,
    experiments: Experiments,
    depth: Depth,
    options: Options,
    source: Source | None,
) -> None:
    """Pin, reduce and explain the blockers. With a `source`, look for their root causes too."""
    progress = options.get("progress", Progress())
    earlier = {each.cause: each.root_causes for each in store.run.blockers}
    advised = next((each.advised_options for each in store.run.blockers), {})
    if isinstance(source, OnnxFile) and source.advised_opset:
        advised = {"opset": source.advised_opset}
    # Most blockers of such a model only follow from its opset, and are no bugs to report.
    only_first = bool(advised) and depth is Depth.REDUCE
    if only_first:
        depth, source = Depth.PIN, None
    pinning, problems = pin_problems(experiments, progress, only_first=only_first)
    for first in problems[:1]:
        first.blocker = replace(first.blocker, advised_options=advised)
    diagnosis = Diagnosis(store, experiments, progress, list(pinning.untried), flaky=pinning.flaky)

    def find_root_causes(blockers: Sequence[Blocker]) -> list[tuple[RootCause, ...]]:
        # The model itself may have shown these, and it is no longer at hand.
        known = [earlier.get(each.cause, ()) for each in blockers]
        if any(known) or not (source and pinning.source):
            return known
        return root_causes(blockers, pinning.source, source, options, experiments)

    diagnosis.find_root_causes = find_root_causes
    diagnosis.finish(problems, depth)


@dataclass
class Diagnosis:
    store: RunStore
    experiments: Experiments
    progress: Progress
    untried: list[str] = field(default_factory=list)
    flaky: bool = False
    in_parallel: bool = True
    known: Sequence[NewBlocker] = ()
    """These blockers are listed before the diagnosis's own, and need no more work."""
    find_root_causes: Callable[[Sequence[Blocker]], Sequence[tuple[RootCause, ...]]] | None = None
    _cut_short: set[Problem] = field(default_factory=set)

    def finish(self, problems: Sequence[Problem], depth: Depth) -> None:
        def explain(problem: Problem) -> bool:
            with contextlib.suppress(OutOfTime):
                problem.add_details(depth)
                return True
            return False

        try:
            self._save([NewBlocker(each.blocker) for each in problems], INTERRUPTED)
            self._phase("reducing", problems, lambda problem: finish(problem, depth))
            self._save([_so_far(each) for each in problems], INTERRUPTED)
            self._phase("explaining", problems, explain)
            self._add_root_causes(problems)
        except KeyboardInterrupt:
            self._save([_so_far(each, interrupted=True) for each in problems], INTERRUPTED)
            raise
        self._save([self._finished(each, depth) for each in problems])
        if self.untried and not self.store.run.findings.untried:
            self.progress.note(f"{self.untried[0]}; what was found before is kept")

    def _phase(
        self, doing: str, problems: Sequence[Problem], work: Callable[[Problem], bool]
    ) -> None:
        """Do `work` on each problem under a new budget. It returns whether that was enough."""

        def attempt(index: int) -> bool:
            self.progress.status(f"{doing} {problems[index].blocker.op}", index, len(problems))
            return work(problems[index])

        self.experiments.renew_budget()
        in_time = (self.experiments.map if self.in_parallel else map)(attempt, range(len(problems)))
        if late := [each for each, done in zip(problems, in_time, strict=True) if not done]:
            self._cut_short.update(late)
            ops = ", ".join(dict.fromkeys(each.blocker.op for each in late))
            self.untried.append(f"{self.experiments.out_of_budget} while {doing} {ops}")

    def _add_root_causes(self, problems: Sequence[Problem]) -> None:
        if problems and self.find_root_causes:
            self.experiments.renew_budget()
            found = self.find_root_causes([each.blocker for each in problems])
            for problem, causes in zip(problems, found, strict=True):
                problem.blocker = replace(problem.blocker, root_causes=causes)

    def _finished(self, problem: Problem, depth: Depth) -> NewBlocker:
        files = problem.files
        is_for_upstream = not problem.folder and problem.blocker.pass_name not in OWN_PASSES
        if files and depth >= Depth.REDUCE and is_for_upstream:
            text = issue_text(problem.blocker, files, self.store.manifest)
            files += (NewFile("issue", "issue.md", text.encode()),)
        return NewBlocker(problem.blocker, files, problem not in self._cut_short, problem.folder)

    def _save(self, blockers: Sequence[NewBlocker], *also_untried: str) -> None:
        untried = [*self.untried, *also_untried]
        self.store.save_blockers([*self.known, *blockers], untried, flaky=self.flaky)


def _so_far(problem: Problem, *, interrupted: bool = False) -> NewBlocker:
    files = problem.files or (draft(problem) if interrupted else ())
    return NewBlocker(problem.blocker, files, folder=problem.folder)
