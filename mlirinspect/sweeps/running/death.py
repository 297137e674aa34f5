"""Records in a run that the process which was making it died."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Ending
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import Frame, public_path, with_public_paths
from mlirinspect.run import is_run
from mlirinspect.run.store import RunStore
from mlirinspect.views.html.page import render_report

_LAST_CHARS = 4000
_FAULT_FRAME = re.compile(r'^  File "([^"<]+)", line (\d+) in ', re.MULTILINE)


def how_it_ended(ending: Ending) -> str:
    return ending.description + (" (--run-timeout)" if ending.kind is Kind.TIMEOUT else "")


def record_death(output: Path, ending: Ending, last_words: str, folder: Path) -> None:
    what = how_it_ended(ending)
    detail = with_public_paths(last_words.partition("\nExtension modules:")[0][-_LAST_CHARS:])
    if not is_run(output):
        raise MlirInspectError(f"its process {what} before the run began", detail.strip())
    with RunStore.open(output) as store:
        run, detail = store.run, detail.strip()
        if run.manifest.complete:
            if run.failure:
                store.save_blockers((), [f"the search for blockers {what}"])
            elif run.manifest.unproved:
                store.update(unproved=(f"the comparison of its values {what}",))
        elif plan := run.manifest.plan:
            ahead = plan.passes[max(len(run.steps) - 1, 0) :]
            stage = ahead[0].stage if ahead else plan.stage_names[-1]
            failure = Failure(ending.kind or Kind.CRASH, f"the lowering {what}", stage)
            store.update(
                complete=True, failure=replace(failure, signal=ending.signal, detail=detail)
            )
        else:
            frames = _users_frames(last_words, folder)
            failure = Failure(
                Kind.IMPORT,
                f"the import {what}",
                signal=ending.signal,
                detail=detail,
                frames=frames,
            )
            store.replace_source(None, complete=True, failure=failure)
        store.save_report(render_report(store.run))


def _users_frames(last_words: str, folder: Path) -> tuple[Frame, ...]:
    """Read the user's frames from the stack that faulthandler printed for the crashed thread."""
    stack = last_words.partition("Current thread ")[2].partition("\n\n")[0]
    machinery = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[2]))
    frames = []
    for name, line in _FAULT_FRAME.findall(stack):
        file = Path(name)
        if not any(map(file.is_relative_to, machinery)):
            shown = file.relative_to(folder) if file.is_relative_to(folder) else file
            frames.append(Frame(public_path(str(shown)), int(line)))
    return tuple(frames)
