"""A call that is under way, and its record in the spool. Nothing in here may reach the script."""

import contextlib
import inspect
import re
import traceback
from collections.abc import Iterator

from mlirinspect.integrations.inside.interception import PACKAGE
from mlirinspect.integrations.spool import SpooledCall, State
from mlirinspect.records.origin import Frame, public_path, with_public_paths
from mlirinspect.wording import first_line

_IN_IREE = re.compile(r"[/\\]iree[/\\](compiler|turbine)[/\\]")


class WatchedCall:
    def __init__(self, record: SpooledCall) -> None:
        self.record = record
        self.save(State.IMPORTING)

    def save(self, state: State) -> None:
        with contextlib.suppress(OSError):
            self.record.save(state)

    @contextlib.contextmanager
    def noting(self, doing: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            note = with_public_paths(f"could not {doing}: {first_line(error)}")
            self.record.notes += [note] * (note not in self.record.notes)


def caller() -> Frame:
    """Find the script's own line that led here."""
    frames = traceback.walk_stack(inspect.currentframe())
    own = (each for each in frames if _is_the_scripts(each[0].f_code.co_filename))
    [summary] = traceback.StackSummary.extract(own, limit=1)
    return Frame(public_path(summary.filename), summary.lineno or 0, summary.line or "")


def _is_the_scripts(file: str) -> bool:
    return not (file.startswith(PACKAGE) or _IN_IREE.search(file))
