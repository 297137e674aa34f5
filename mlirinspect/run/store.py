"""The only code that changes a run.

It holds the run's lock while it is open. Wherever it is stopped, the run opens with all that was
finished. It removes only files that it wrote, and stores no weight in a snapshot or a record.
"""

import contextlib
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import msgspec
import zstandard

from mlirinspect.errors import InputError
from mlirinspect.files import checksum, link_or_copy, write_atomically
from mlirinspect.ir.weights import elide_weights
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.records.findings import Findings, NewBlocker, NewFile
from mlirinspect.records.options import StrPath
from mlirinspect.records.origin import Provenance
from mlirinspect.records.values import Check
from mlirinspect.records.workaround import Fix
from mlirinspect.run import format
from mlirinspect.run.files import (
    DEFAULT_FOLDER,
    as_json,
    claim_folder,
    folder_name,
    new_folder,
    require_claimable,
)
from mlirinspect.run.format import Manifest, StepRecord
from mlirinspect.run.merging import digest_of, merge_blockers, with_files
from mlirinspect.run.reader import Run, is_run
from mlirinspect.run.swap import complete_swap, swap_in

_PREPARING, _REPLACEMENT = ".preparing", ".replacement"
_SNAPSHOT = re.compile(r"[0-9a-f]{16}\.\w+\.zst")
_MODELS = (format.PROGRAM, format.ORIGINAL)
_ALWAYS_OWN = (
    format.MANIFEST,
    format.STEPS,
    format.ORIGINS,
    format.FINDINGS,
    format.PRIVATE_CHECK,
    format.REPORT,
)


class RunStore:
    def __init__(self, path: Path, manifest: Manifest, compiler: str) -> None:
        """Use `create` or `open`, which take the lock."""
        self.path = path
        self.manifest = manifest
        self._compiler = compiler
        self.earlier = Findings()
        """These are the findings that the run had when it was opened."""
        self._is_kept = False

    @classmethod
    @contextlib.contextmanager
    def open(cls, run: StrPath, compiler: str = "") -> Iterator[Self]:
        """`compiler` is the fingerprint of the toolchain that gives the findings to come."""
        with _locked(path := Run(run).path):
            store = cls(path, Run(path).manifest, compiler)
            store.earlier = store.run.findings
            yield store

    @classmethod
    @contextlib.contextmanager
    def create(cls, manifest: Manifest, output: Path | None, *, force: bool) -> Iterator[Self]:
        """Until `keep`, a run that `force` replaces stays whole, and an error leaves no trace."""
        existed = bool(output and output.exists())
        with _locked(folder := _folder_for(manifest.name, output, force=force)):
            cls.require_room(folder, force=force)
            replaces = is_run(folder)
            store = cls(folder / _REPLACEMENT if replaces else folder, manifest, manifest.compiler)
            try:
                (store.path / format.SNAPSHOTS).mkdir(parents=True)
                store.update()
                yield store
            except BaseException:
                if not (store._is_kept or replaces):
                    _discard(folder, keep_folder=existed)
                raise

    @staticmethod
    def require_room(output: Path | None, *, force: bool) -> None:
        """Refuse a folder that a new run may not take. Long work asks before it begins."""
        if output and is_run(output) and not force:
            hint = "Add --force to replace it, or choose another folder with -o."
            raise InputError(f"{output} already holds a run", hint)
        if output:
            require_claimable(output, "run", is_run)

    @classmethod
    def copy(cls, run: Run, output: Path | None, *, force: bool = False) -> Run:
        """Put a whole run where `create` would put a new one, which may be on another disk."""
        with _locked(folder := _folder_for(run.name, output, force=force)):
            cls.require_room(folder, force=force)
            shutil.copytree(
                run.path,
                folder / _REPLACEMENT,
                ignore=shutil.ignore_patterns(format.LOCK),
                copy_function=lambda file, twin: link_or_copy(Path(file), Path(twin)),
            )
            _replace(folder / _REPLACEMENT, folder)
        return Run(folder)

    @staticmethod
    def move(run: Path, folder: Path) -> None:
        """Put a whole run into `folder`, in the place of the one that may be there."""
        with _locked(folder):
            (run / format.LOCK).unlink(missing_ok=True)
            _replace(run, folder)

    @staticmethod
    def remove(folder: Path) -> None:
        """Take a run away, but for the files that the user put there or edited."""
        with _locked(folder):
            (folder / _PREPARING).mkdir()
            swap_in(folder / _PREPARING, folder, (), obsolete=_own_files(Run(folder)))
            (folder / format.LOCK).unlink(missing_ok=True)
        for each in (folder / format.SNAPSHOTS, folder):
            with contextlib.suppress(OSError):
                each.rmdir()

    @property
    def run(self) -> Run:
        """Open the run afresh, as it is stored now."""
        return Run(self.path)

    @property
    def source_file(self) -> Path:
        """A source puts its bytecode here, before `save_import`."""
        return self.path / format.SOURCE

    def update(self, **changes: Any) -> None:
        self.manifest = replace(self.manifest, **changes)
        write_atomically(self.path / format.MANIFEST, _public(as_json(self.manifest)))

    def save_import(self, manifest: Manifest, provenance: Provenance) -> None:
        origins = zstandard.compress(_public(msgspec.json.encode(provenance)))
        write_atomically(self.path / format.ORIGINS, origins)
        self.manifest, has_source = manifest, self.source_file.exists()
        self.update(source_checksum=checksum(self.source_file) if has_source else None)

    def keep(self, source: Path | None) -> str | None:
        """The source is in. Take the place of the run that `force` replaces, or say why not."""
        self._is_kept = True
        if self.path.name != _REPLACEMENT:
            return None
        prepared, folder = self.path, self.path.parent
        if not self.source_file.exists() and (folder / format.SOURCE).exists():
            self.path = new_folder(folder.resolve() if not folder.name else folder)
            prepared.replace(self.path)
            return f"there is no IR to replace {folder} with, so that run is kept"
        _replace(prepared, folder, spared=source)
        self.path = folder
        (folder / format.SNAPSHOTS).mkdir(exist_ok=True)
        return None

    def save_snapshot(self, text: str, suffix: str) -> str:
        """Store IR under its hash, so that equal snapshots are stored once."""
        data = elide_weights(text).encode()
        name = f"{digest_of(data)}{suffix}.zst"
        if not (file := self.path / format.SNAPSHOTS / name).exists():
            write_atomically(file, zstandard.compress(data))
        return name

    def append(self, step: StepRecord) -> None:
        with (self.path / format.STEPS).open("ab") as steps:
            steps.write(_public(msgspec.json.encode(step)) + b"\n")

    def save_reference(self, inputs: bytes, expected: bytes) -> None:
        self._swap({format.INPUTS: inputs, format.EXPECTED: expected})

    def save_check(
        self,
        check: Check,
        failure: Failure | None,
        counterexample: tuple[bytes, bytes] | None = None,
    ) -> None:
        """A counterexample comes as its inputs and the outputs that they should give."""
        self.manifest = replace(self.manifest, failure=failure)
        files = {format.MANIFEST: _public(as_json(self.manifest))}
        if counterexample:
            files[format.COUNTEREXAMPLE], files[format.COUNTEREXAMPLE_EXPECTED] = counterexample
            check = replace(check, counterexample=format.COUNTEREXAMPLE)
        self._swap(files | self._findings("check", check=check))

    def save_blockers(
        self, found: Sequence[NewBlocker], untried: Sequence[str], *, flaky: bool = False
    ) -> None:
        """Merge them with those that the run had when it was opened. A call replaces the last."""
        earlier, stored = self.earlier, _own_repros(self.run)
        blockers, contents = merge_blockers(earlier.blockers, found, found_all=not untried)
        if earlier.has_every_blocker and all(each.confirmed for each in earlier.blockers):
            untried, flaky = (), False
        listed = {file.path for blocker in blockers for file in blocker.files}
        changed = {
            name: data for name, data in contents.items() if stored.get(name) != digest_of(data)
        }
        changed |= self._findings(
            "blockers", blockers=blockers, untried=tuple(untried), flaky=flaky
        )
        self._swap(changed, stored, obsolete=stored.keys() - listed)

    def revise_blockers(self, revised: Sequence[tuple[Blocker, Sequence[NewFile]]]) -> None:
        """Store all the run's blockers again. Each new file joins its blocker's folder."""
        blockers, contents = [], dict[str, bytes]()
        for blocker, files in revised:
            blocker, added = with_files(blocker, files)
            blockers.append(blocker)
            contents |= added
        findings = replace(self.run.findings, blockers=tuple(blockers))
        self._swap(contents | {format.FINDINGS: _public(as_json(findings))}, self.unedited_repros())

    def unedited_repros(self) -> Collection[str]:
        return _own_repros(self.run).keys()

    def save_fix(self, fix: Fix, script: str | None = None) -> None:
        files = {}
        if script:
            files[format.WORKAROUNDS] = content = script.encode()
            fix = replace(fix, script=format.WORKAROUNDS, script_digest=digest_of(content))
        self._swap(files | self._findings("fix", fix=fix))

    def save_report(self, pieces: Iterable[bytes]) -> None:
        write_atomically(self.path / format.REPORT, pieces)

    def replace_source(self, bytecode: Path | None, **changes: Any) -> None:
        """The old file is unlinked and never written to: it may be another run's too."""
        self.manifest = replace(
            self.manifest, source_checksum=checksum(bytecode) if bytecode else None, **changes
        )
        files = {format.MANIFEST: _public(as_json(self.manifest))}
        files |= {format.SOURCE: bytecode.read_bytes()} if bytecode else {}
        unfinished = (each.name for each in self.path.glob("*.partial"))
        self._swap(files, [format.SOURCE], obsolete=[format.SOURCE, *_MODELS, *unfinished])

    def _findings(self, section: str, **fields: Any) -> dict[str, bytes]:
        stored = self.run.findings
        merged = replace(stored, compilers=stored.compilers | {section: self._compiler}, **fields)
        whole = {format.PRIVATE_CHECK: as_json(fields["check"])} if "check" in fields else {}
        shared = replace(merged, check=merged.check and merged.check.without_values)
        return whole | {format.FINDINGS: _public(as_json(shared))}

    def _swap(
        self, files: Mapping[str, bytes], own: Iterable[str] = (), obsolete: Iterable[str] = ()
    ) -> None:
        complete_swap(self.path)
        shutil.rmtree(self.path / _PREPARING, ignore_errors=True)
        for name, content in files.items():
            (file := self.path / _PREPARING / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        swap_in(self.path / _PREPARING, self.path, {*_ALWAYS_OWN, *own}, obsolete)


def _folder_for(name: str, output: Path | None, *, force: bool) -> Path:
    folder = output or DEFAULT_FOLDER / folder_name(name)
    return folder if output or (force and is_run(folder)) else new_folder(folder)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = claim_folder(folder, "run", is_run)
    try:
        _recover(folder)
        yield
    finally:
        with contextlib.suppress(OSError):
            _recover(folder)
        lock.release()


def _replace(run: Path, folder: Path, spared: Path | None = None) -> None:
    own = _own_files(Run(folder)) if is_run(folder) else set()
    own = {name for name in own if not (spared and (folder / name).resolve() == spared.resolve())}
    # Until the old records are gone, a reader must find new ones to go before them.
    for name, empty in ((format.STEPS, b""), (format.FINDINGS, as_json(Findings()))):
        if own and not (run / name).exists():
            (run / name).write_bytes(empty)
    swap_in(run, folder, own, obsolete=own)


def _recover(folder: Path) -> None:
    """Complete the change that was being swapped in, and drop those that had not got so far."""
    complete_swap(folder)
    for name in (_PREPARING, _REPLACEMENT):
        shutil.rmtree(folder / name, ignore_errors=True)


def _discard(folder: Path, *, keep_folder: bool) -> None:
    written = (*_ALWAYS_OWN, format.SOURCE, *_MODELS, format.INPUTS, format.EXPECTED)
    for name in (*written, format.LOCK):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / format.SNAPSHOTS, ignore_errors=True)
    if not keep_folder:
        with contextlib.suppress(OSError):
            folder.rmdir()


def _public(record: bytes) -> bytes:
    """Elide the weights in a record, since a compiler's messages quote whole constants."""
    return elide_weights(record.decode()).encode()


def _own_files(run: Run) -> set[str]:
    own = {*_ALWAYS_OWN, format.SOURCE, *_MODELS}
    if (run.path / format.EXPECTED).exists():
        own |= {format.INPUTS, format.EXPECTED}
    snapshots = (each.name for each in (run.path / format.SNAPSHOTS).glob("*"))
    own |= {f"{format.SNAPSHOTS}/{name}" for name in snapshots if _SNAPSHOT.fullmatch(name)}
    # Where the findings are damaged, nothing tells our repros from the user's files.
    with contextlib.suppress(InputError):
        own |= _own_repros(run).keys()
        if run.check and run.check.counterexample:
            own |= {format.COUNTEREXAMPLE, format.COUNTEREXAMPLE_EXPECTED}
        if run.fix and run.fix.script_digest == digest_of(run.read(format.WORKAROUNDS)):
            own.add(format.WORKAROUNDS)
    return own


def _own_repros(run: Run) -> dict[str, str]:
    """Map the path of each repro that the user has not edited to its digest."""
    files = (file for blocker in run.blockers for file in blocker.files)
    present = (
        f for f in files if f.path.startswith(f"{format.REPROS}/") and (run.path / f.path).is_file()
    )
    digests = ((file, digest_of(run.read(file.path))) for file in present)
    return {file.path: digest for file, digest in digests if file.digest == digest}
