"""What `record` is asked for, what it gives, and the folder that holds it."""

import contextlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mlirinspect.diagnose.upstream.checkout import chosen_checkout
from mlirinspect.errors import InputError
from mlirinspect.files import write_atomically
from mlirinspect.records.options import Options, flag_of, given
from mlirinspect.run import Run, is_run
from mlirinspect.run.files import DEFAULT_FOLDER, folder_name, new_folder
from mlirinspect.run.store import RunStore

_INDEX = "recording.json"
_OPTIONS = (
    "no_reasons",
    "torch_mlir",
    "timeout",
    "memory_limit",
    "jobs",
    "budget",
    "output",
    "force",
    "no_source",
    "progress",
)


@dataclass
class Recording:
    runs: tuple[Run, ...] = ()
    """Each call has a run, in the order of the calls."""
    script_status: int | None = None
    """The status is negative for a signal, and None for a block of code."""

    @property
    def failed(self) -> tuple[Run, ...]:
        return tuple(run for run in self.runs if run.status != "lowered")


@dataclass(frozen=True)
class RecordingRequest:
    name: str
    command: str
    options: Options
    diagnose: bool = True
    reports: Path = DEFAULT_FOLDER
    """The recording's folder goes in here unless the options name one."""

    @classmethod
    def checked(
        cls, name: str, command: str, options: Options, diagnose: bool
    ) -> "RecordingRequest":
        """Refuse now what would otherwise be refused only after the script has run."""
        options = given(options)
        for option in options.keys() - _OPTIONS:
            hint = (
                "Each call is lowered as the script asks. Change it there, or lower its run again."
            )
            raise InputError(f"{flag_of(option)} does not apply to a recording", hint)
        if output := options.get("output"):
            _check_folder(Path(output), force=options.get("force", False))
        chosen_checkout(options.get("torch_mlir"))
        return cls(name, command, options, diagnose)

    def folders_for(self, names: Sequence[str]) -> list[Path]:
        """One call's run is the folder itself. Those of several are numbered inside it."""
        output, default = self.options.get("output"), self.reports / folder_name(self.name)
        if output:
            folder = Path(output)
        elif self.options.get("force") and _is_ours(default):
            folder = default
        else:
            folder = new_folder(default)
        _remove_runs(folder)
        if len(names) == 1 and not any(folder.glob("*")):
            return [folder]
        width = len(str(len(names)))
        folders = [
            new_folder(folder / f"{number:0{width}}-{folder_name(name)}")
            for number, name in enumerate(names, 1)
        ]
        index = {"runs": [each.name for each in folders]}
        write_atomically(folder / _INDEX, json.dumps(index, indent=1).encode())
        return folders


def _is_ours(folder: Path) -> bool:
    return is_run(folder) or (folder / _INDEX).is_file()


def _check_folder(folder: Path, *, force: bool) -> None:
    if _is_ours(folder):
        if not force:
            hint = "Add --force to replace it, or choose another folder with -o."
            raise InputError(f"{folder} already holds a run", hint)
        return
    hint = "Choose a new or empty folder with -o."
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if nearest.is_file() or any(folder.glob("*")):
        raise InputError(f"{nearest} exists and is not a run", hint)
    if not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write to {nearest}", hint)


def _remove_runs(folder: Path) -> None:
    """Remove only what mlirinspect wrote. The user's own files in a run stay."""
    listed: list[str] = []
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        listed += json.loads((folder / _INDEX).read_bytes())["runs"]
    inside = (each for each in folder.glob("*/") if each.name in listed)
    for run in filter(is_run, [*inside, folder]):
        RunStore.remove(run)
    (folder / _INDEX).unlink(missing_ok=True)
