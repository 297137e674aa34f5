"""Reduces IR for as long as the user's own test succeeds on it."""

import contextlib
from functools import cache

from mlirinspect.diagnose.experiments import Experiments, OutOfTime
from mlirinspect.diagnose.reduce.reducer import Reducer
from mlirinspect.diagnose.user_command import last_words, run_on
from mlirinspect.errors import InputError
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module
from mlirinspect.progress import Progress
from mlirinspect.records.blocker import Blocker, Findings, ReproFile
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import with_public_paths
from mlirinspect.repro.diagnosis import all_reductions
from mlirinspect.repro.folder import REPRO, repro_folder
from mlirinspect.repro.text import tidy
from mlirinspect.run import Run, save_findings, write_atomically


def reduce_with_test(run: Run, command: str, experiments: Experiments, progress: Progress) -> None:
    """Start from the run's last step. The result is stored as the run's only blocker."""
    repro = ReproFile("repro", f"{repro_folder(1, 'test')}/{REPRO}", with_public_paths(command))

    module = experiments.read(run.source_file, experiments.plan.passes).module
    best = Graph(module), tidy(experiments.custom_syntax(module) or "")

    @cache
    def succeeds(text: str) -> bool:
        return run_on(command, text, experiments.limits).ending.status == 0

    def holds(module: Module) -> bool:
        text = experiments.custom_syntax(module)
        return text is not None and succeeds(tidy(text))

    def keep(graph: Graph) -> None:
        nonlocal best
        best = graph, tidy(experiments.custom_syntax(graph.module) or "")
        progress.status(f"reducing: {len(graph.work):,} ops left")
        (run.path / repro.path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(run.path / repro.path, best[1].encode())

    if (first := run_on(command, best[1], experiments.limits)).ending.status != 0:
        raise InputError(
            f"the test does not hold for the IR to be reduced: {last_words(first)}",
            "It must exit with 0 while the IR still shows the problem; {} stands for the file.",
        )
    untried: tuple[str, ...] = (
        f"the budget of {experiments.budget:g} s ran out, so the repro may not be the smallest",
    )
    with contextlib.suppress(OutOfTime):
        keep(best[0])
        Reducer(module, holds, on_better=keep).run(all_reductions(experiments))
        untried = ()

    graph, text = best
    ops = graph.work or graph.functions or [graph.module.root]
    origins = dict.fromkeys(each for op in reversed(ops) for each in op.origins)
    blocker = Blocker(
        ops[-1].name,
        Failure(Kind.ERROR, f"the test holds: {repro.command}", run.steps[-1].stage),
        count=1,
        origins=tuple(run.origins[each] for each in origins),
        confirmed=run_on(command, text, experiments.limits).ending.status == 0,
        together_with=tuple(dict.fromkeys(op.name for op in ops[:-1])),
        files=(repro,),
    )
    save_findings(run.path, Findings((blocker,), untried=untried))
