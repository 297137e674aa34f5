"""Fills a sweep's folder so that, wherever the sweep stops, the next one can go on from there."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from mlirinspect.files import write_atomically
from mlirinspect.run import is_run
from mlirinspect.run.files import as_json, claim_folder, folder_name
from mlirinspect.run.store import RunStore
from mlirinspect.run.sweep_layout import RECORD, fixed_beside, place_of
from mlirinspect.sweeps.results import Result
from mlirinspect.sweeps.stored import Record, Sweep, is_sweep
from mlirinspect.sweeps.views.index import write_index
from mlirinspect.sweeps.views.junit import junit_xml
from mlirinspect.views.html.surroundings import update_surroundings

_JOURNAL = "results.jsonl"
_WORK = ".work"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / _WORK
        """Runs are made here, and moved into place once they are whole."""

    def finished(self, *, fix: bool) -> dict[str, Result]:
        """Map each fingerprint to its result, if that needs no second try."""
        journal = self.path / _JOURNAL
        latest = {}
        for line in journal.read_bytes().splitlines() if journal.exists() else ():
            # The line that was being written when the machine went down is cut off.
            with contextlib.suppress(ValueError, RecursionError, msgspec.DecodeError):
                result = msgspec.json.decode(line, type=Result)
                latest[result.key] = result
        kept = (each for each in latest.values() if each.folder and is_run(self.path / each.folder))
        return {each.fingerprint: each for each in kept if not (fix and each.awaits_fix)}

    def forget(self) -> None:
        (self.path / _JOURNAL).write_bytes(b"")

    def add(self, result: Result, run: Path) -> Result:
        """Take over the run, if there is one, in the place of an earlier one."""
        if is_run(run):
            place = place_of(result.model, folder_name(result.pipeline))
            RunStore.move(run, self.path / place)
            result = msgspec.structs.replace(result, folder=place.as_posix())
            if result.fix and is_run(fixed_beside(run)):
                RunStore.move(fixed_beside(run), self.path / fixed_beside(place))
                fix = msgspec.structs.replace(result.fix, folder=fixed_beside(place).as_posix())
                result = msgspec.structs.replace(result, fix=fix)
                update_surroundings(self.path / fixed_beside(place))
            update_surroundings(self.path / place)
        with (self.path / _JOURNAL).open("ab") as journal:
            # The newline comes first, to end a line that was cut off.
            journal.write(b"\n" + msgspec.json.encode(result))
        return result

    def publish(self, record: Record) -> Sweep:
        write_atomically(self.path / RECORD, as_json(record))
        sweep = Sweep(self.path)
        write_index(sweep)
        write_atomically(sweep.junit, junit_xml(sweep))
        return sweep


@contextlib.contextmanager
def open_folder(path: Path) -> Iterator[SweepFolder]:
    """Claim a new or empty folder, or an earlier sweep's. Only one sweep at a time may have it."""
    lock = claim_folder(path, "sweep", is_sweep)
    folder = SweepFolder(path)
    try:
        shutil.rmtree(folder.work, ignore_errors=True)
        yield folder
    finally:
        shutil.rmtree(folder.work, ignore_errors=True)
        lock.release()
