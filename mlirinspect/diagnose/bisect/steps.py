"""The first step of a run at which a condition holds."""

import re
from pathlib import PurePosixPath

from mlirinspect.diagnose.bisect.halving import narrow
from mlirinspect.diagnose.user_command import last_words, run_on
from mlirinspect.errors import InputError
from mlirinspect.ir.text import OriginIndex, op_name, split_locations, strip_locations
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.records.blocker import Blocker
from mlirinspect.run import Run, Step

_SKIP = 125
_FIRST_ABORT = 126
"""git aborts from 128 on. 126 and 127 are how a shell says that it could not run the command."""


def _changed(run: Run) -> list[Step]:
    return [step for step in run.steps if step.changed]


def first_with_op(run: Run, name: str) -> Step | None:
    names = {name, f"torch.{name}"}
    return next((step for step in run.steps if not names.isdisjoint(step.op_counts)), None)


def first_matching(run: Run, pattern: re.Pattern[str]) -> Step | None:
    """Every step is read, since what appears in one pass may be gone in the next."""
    return next((step for step in _changed(run) if pattern.search(strip_locations(step.ir))), None)


def first_with_culprit(run: Run, blocker: Blocker) -> Step | None:
    """Find the step that made the culprit: an op of its name that has one of its origins."""
    wanted = {origin.id for origin in blocker.origins}

    def holds_it(step: Step) -> bool:
        text = step.ir
        origins = OriginIndex(text)
        named = (
            line for line in text.split("\n") if blocker.op in line and op_name(line) == blocker.op
        )
        # An op with a region has its location at its end, so here its name has to do.
        found = [
            [i for each in split_locations(line)[1] for i in origins.ids(each)] for line in named
        ]
        return any(not ids or not wanted.isdisjoint(ids) for ids in found)

    return next((s for s in _changed(run) if blocker.op in s.op_counts and holds_it(s)), None)


def first_bad(run: Run, command: str, limits: Limits, progress: Progress) -> list[Step]:
    """Search as `git bisect run` does. Skips may leave several steps; if all are good, none."""

    def is_bad(step: Step) -> bool | None:
        progress.status(f"testing step {step.index}")
        suffix = PurePosixPath(step.snapshot).suffixes[0]
        finished = run_on(command, strip_locations(step.ir), limits, suffix)
        status = finished.ending.status
        if status is None or not 0 <= status < _FIRST_ABORT:
            raise InputError(
                f"the command could not judge step {step.index}: {last_words(finished)}",
                "It must exit with 0 for good, 125 to skip, and 1 to 124 for bad.",
            )
        return None if status == _SKIP else status != 0

    steps = _changed(run)
    good, bad = narrow(-1, len(steps), lambda index: is_bad(steps[index]))
    return steps[good + 1 : bad + 1] if bad < len(steps) else []
