"""Fills a run so that it opens, up to its last whole step, whenever the writing stops."""

import hashlib
import itertools
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import zstandard

from mlirinspect.errors import InputError
from mlirinspect.records.blocker import Findings
from mlirinspect.records.origin import Provenance
from mlirinspect.run import format
from mlirinspect.run.files import DEFAULT_FOLDER, folder_name, write_atomically, write_json
from mlirinspect.run.format import Manifest, StepRecord
from mlirinspect.run.reader import Run, is_run


class RunWriter:
    """Until `commit`, a run that is being replaced stays whole, and `discard` leaves no trace."""

    def __init__(self, manifest: Manifest, output: Path | None, *, force: bool) -> None:
        self.manifest = manifest
        self._replaces: Path | None = None
        self._existed = False
        self.path = self._claim(output, force)
        try:
            (self.path / format.SNAPSHOTS).mkdir()
            self.update()
        except BaseException:
            self.discard()
            raise

    @property
    def source_file(self) -> Path:
        return self.path / format.SOURCE

    def update(self, **changes: Any) -> None:
        self.manifest = replace(self.manifest, **changes)
        write_json(self.path / format.MANIFEST, self.manifest)

    def save_provenance(self, provenance: Provenance) -> None:
        data = zstandard.compress(msgspec.json.encode(provenance))
        write_atomically(self.path / format.ORIGINS, data)

    def save_snapshot(self, text: str, suffix: str = ".mlir") -> str:
        """Store IR under its hash, so that equal snapshots are stored once."""
        data = text.encode()
        name = f"{hashlib.sha256(data).hexdigest()[:16]}{suffix}.zst"
        file = self.path / format.SNAPSHOTS / name
        if not file.exists():
            write_atomically(file, zstandard.compress(data))
        return name

    def append(self, step: StepRecord) -> None:
        with (self.path / format.STEPS).open("ab") as steps:
            steps.write(msgspec.json.encode(step) + b"\n")

    def commit(self) -> None:
        """The source is in: take the place of the run that `force` replaces."""
        if self._replaces:
            old = self.path.with_name(self.path.name + ".old")
            self._replaces.rename(old)
            self.path, self._replaces = self.path.rename(self._replaces), None
            shutil.rmtree(old)

    def discard(self) -> None:
        for entry in self.path.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        if not self._existed:
            self.path.rmdir()

    def _claim(self, output: Path | None, force: bool) -> Path:
        if output is None:
            output = DEFAULT_FOLDER / folder_name(self.manifest.name)
            if not (force and is_run(output)):
                return _first_free(output)
        if is_run(output):
            if not force:
                hint = "Add --force to replace it, or choose another folder with -o."
                raise InputError(f"{output} already holds a run", hint)
            # Renaming needs the folder's own name: not that of a link to it, nor ".".
            self._replaces = output.resolve() if output.is_symlink() or not output.name else output
            staging = Path(tempfile.mkdtemp(prefix=".replacing-", dir=self._replaces.parent))
            shutil.copymode(output, staging)
            return staging
        self._existed = output.exists()
        if self._existed and (not output.is_dir() or any(output.iterdir())):
            hint = "Choose a new or empty folder with -o. --force replaces only runs."
            raise InputError(f"{output} exists and is not a run", hint)
        try:
            output.mkdir(parents=True, exist_ok=True)
        except (NotADirectoryError, FileExistsError, PermissionError) as error:
            hint = "Choose another folder with -o."
            raise InputError(f"cannot create {output}: {error.strerror}", hint) from None
        return output


def _first_free(wanted: Path) -> Path:
    wanted.parent.mkdir(parents=True, exist_ok=True)
    numbered = (wanted.with_name(f"{wanted.name}-{number}") for number in itertools.count(2))
    for folder in itertools.chain([wanted], numbered):
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def amend_manifest(run_folder: Path, **changes: Any) -> None:
    """For what is learnt after the lowering, as that the compiled code is wrong."""
    manifest = replace(Run(run_folder).manifest, **changes)
    write_json(run_folder / format.MANIFEST, manifest)


def save_findings(run_folder: Path, findings: Findings) -> None:
    write_json(run_folder / format.FINDINGS, findings)
