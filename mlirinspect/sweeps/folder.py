"""Fills a sweep's folder so that, wherever the sweep stops, the next one can go on from there."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock
import msgspec

from mlirinspect.errors import InputError
from mlirinspect.run import is_run, write_atomically
from mlirinspect.run.files import folder_name, write_json
from mlirinspect.sweeps.results import Result
from mlirinspect.sweeps.stored import RECORD, Record, Sweep, is_sweep
from mlirinspect.sweeps.views.index import write_index
from mlirinspect.sweeps.views.junit import junit_xml

_JOURNAL = "results.jsonl"
_LOCK = ".lock"
_WORK = ".work"


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / _WORK
        """Runs are made here, and moved into place once they are whole."""

    def finished(self) -> dict[str, Result]:
        """By fingerprint, the results that need no second try."""
        journal = self.path / _JOURNAL
        latest = {}
        for line in journal.read_bytes().splitlines() if journal.exists() else ():
            # The line that was being written when the machine went down is cut off.
            with contextlib.suppress(ValueError, msgspec.DecodeError):
                result = msgspec.json.decode(line, type=Result)
                latest[result.key] = result
        kept = (each for each in latest.values() if each.folder and is_run(self.path / each.folder))
        return {each.fingerprint: each for each in kept}

    def forget(self) -> None:
        (self.path / _JOURNAL).write_bytes(b"")

    def add(self, result: Result, run: Path) -> Result:
        """Take over the run, if there is one, in the place of an earlier one."""
        if is_run(run):
            place = f"runs/{result.model}/{folder_name(result.pipeline)}"
            shutil.rmtree(self.path / place, ignore_errors=True)
            (self.path / place).parent.mkdir(parents=True, exist_ok=True)
            run.rename(self.path / place)
            result = msgspec.structs.replace(result, folder=place)
        with (self.path / _JOURNAL).open("ab") as journal:
            # The newline comes first, to end a line that was cut off.
            journal.write(b"\n" + msgspec.json.encode(result))
        return result

    def publish(self, record: Record) -> Sweep:
        write_json(self.path / RECORD, record)
        sweep = Sweep(self.path)
        write_index(sweep)
        write_atomically(sweep.junit, junit_xml(sweep))
        return sweep


@contextlib.contextmanager
def open_folder(path: Path) -> Iterator[SweepFolder]:
    """A new or empty folder, or that of an earlier sweep. Only one sweep at a time may have it."""
    hint = "Choose a new or empty folder with -o."
    if path.exists() and not is_sweep(path) and (path.is_file() or _holds_other_files(path)):
        raise InputError(f"{path} exists and is not a sweep", hint)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except (NotADirectoryError, FileExistsError, PermissionError) as error:
        raise InputError(f"cannot create {path}: {error.strerror}", hint) from None
    try:
        lock = filelock.FileLock(path / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        hint = "Wait for it, or choose another folder with -o."
        raise InputError(f"another sweep is writing to {path}", hint) from None
    folder = SweepFolder(path)
    with lock:
        shutil.rmtree(folder.work, ignore_errors=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder.work, ignore_errors=True)


def _holds_other_files(path: Path) -> bool:
    return any(each.name != _LOCK for each in path.iterdir())
