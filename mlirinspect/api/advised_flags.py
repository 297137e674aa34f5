"""The last resort of `fix`: other flags of the compiler, where rewriting the model did not help.

The user chose their flags, so a rewrite that keeps them comes first. A flag is only tried if the
diagnosis saw every blocker go away with it, and only kept if the whole model then passes.
"""

from collections.abc import Callable
from dataclasses import replace

from mlirinspect.api.planning.plan import Plan
from mlirinspect.api.reporting import write_report
from mlirinspect.process import scratch_folder
from mlirinspect.progress import Progress
from mlirinspect.records.iree_flags import read_flags, with_target
from mlirinspect.records.workaround import Place, Workaround
from mlirinspect.run import Run
from mlirinspect.run.store import RunStore
from mlirinspect.views.next_step import advised_flags
from mlirinspect.wording import joined

_BY_HAND = "No script can apply a flag: change your own command of iree-compile."


def with_advised_flags(run: Run, plan: Plan, fix: Callable[[Plan], Run]) -> Run:
    """Put a run with better flags in the place of one that failed, if there are any."""
    if not (flags := advised_flags(run)):
        return run
    plan.progress.status(f"trying again with {flags}")
    with scratch_folder() as scratch:
        options = plan.options | {"output": scratch, "progress": Progress()}
        lowering = replace(plan.lowering, iree_flags=flags)
        other = fix(replace(plan, options=options, lowering=lowering))
        if other.failure or not other.fix:
            return run
        with RunStore.open(other) as store:
            workarounds = (_as_workaround(run, flags), *other.fix.workarounds)
            store.save_fix(replace(other.fix, workarounds=workarounds))
        RunStore.copy(store.run, run.path, force=True)
    write_report(run.path)
    return Run(run.path).loaded()


def _as_workaround(failed: Run, flags: str) -> Workaround:
    before, after = (
        with_target(read_flags(each or "")) for each in (failed.manifest.options.iree_flags, flags)
    )
    changes = [f"with --{each}" for each in after if each not in before]
    changes = changes or [f"without --{each}" for each in before if each not in after]
    origins = [each for blocker in failed.blockers for each in blocker.places]
    return Workaround(
        "option",
        ", ".join(dict.fromkeys(each.title for each in failed.blockers)),
        f"the same, compiled {joined(changes)}",
        problem=failed.failure.brief if failed.failure else "",
        places=tuple(
            Place(o.file, o.line, o.source, o.module) for o in origins if o.file and o.line
        ),
        count=len(origins),
        notes=(*dict.fromkeys(n for each in failed.blockers for n in each.notes), _BY_HAND),
    )
