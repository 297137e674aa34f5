"""Progress on stderr: one line that is redrawn on a terminal, and a few plain lines in a log."""

import os
import time
from pathlib import Path
from typing import Self

import rich.progress

from mlirinspect.progress import Progress
from mlirinspect.records.blocker import Blocker
from mlirinspect.views.facts import blocker_title
from mlirinspect.views.root_causes import may_have_root_cause
from mlirinspect.views.terminal.console import command, err, note_line, print_lines, printable, text
from mlirinspect.views.terminal.verdict import culprit_lines

_SECONDS_BETWEEN_LOG_LINES = 10


def _can_redraw() -> bool:
    """`!mlirinspect` in a notebook is told that it has a terminal, but a cell has no cursor."""
    return err.is_terminal and "JPY_PARENT_PID" not in os.environ


class LiveProgress(Progress):
    def __init__(self, *, announce_culprit: bool = False) -> None:
        self._announce_culprit = announce_culprit
        self.announced: Blocker | None = None
        self._bar = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=err,
            transient=True,
            redirect_stdout=False,
            disable=not _can_redraw(),
        )
        self._task = self._bar.add_task("starting", total=None)
        self._logged_at = time.monotonic()
        self._run: Path | None = None

    def status(self, message: str, done: int = 0, total: int = 0) -> None:
        line = printable(f"[{done + 1}/{total}] {message}" if total else message)
        self._bar.update(self._task, description=line)
        if not _can_redraw() and time.monotonic() > self._logged_at + _SECONDS_BETWEEN_LOG_LINES:
            self._logged_at = time.monotonic()
            err.print(line)

    def started(self, run: Path) -> None:
        self._run = run

    def note(self, message: str) -> None:
        err.print(note_line(message))

    def culprit(self, blocker: Blocker) -> None:
        if self._announce_culprit and may_have_root_cause(blocker):
            # The verdict opens with root causes, so the blocker's own lines must wait.
            self.note(f"{blocker_title(blocker)}; looking for more blockers and for their cause")
        elif self._announce_culprit:
            self._pause()
            print_lines(culprit_lines(blocker))
            self.announced = blocker
            self._resume()

    def __enter__(self) -> Self:
        # rich would otherwise draw on whatever sys.stderr is redirected to during an export.
        err.file = err.file
        self._resume()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._pause()
        if kind is KeyboardInterrupt:
            kept = f" What was done is kept: {command('show', self._run)}" if self._run else ""
            err.print(text(("Interrupted.", "bold yellow"), kept))

    def _resume(self) -> None:
        if _can_redraw():
            self._bar.start()

    def _pause(self) -> None:
        if _can_redraw():
            self._bar.stop()
