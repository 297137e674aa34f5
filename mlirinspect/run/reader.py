"""Opens a run. This needs neither torch nor a compiler."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
import zstandard

from mlirinspect.errors import InputError, suggest
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure
from mlirinspect.records.file_limits import (
    MAX_STORED_BYTES,
    read_limited,
    refuse_larger,
    within_memory,
)
from mlirinspect.records.findings import Findings
from mlirinspect.records.options import StrPath
from mlirinspect.records.origin import Origin, Provenance
from mlirinspect.records.sizes import Sizes
from mlirinspect.records.values import Check
from mlirinspect.records.workaround import Fix
from mlirinspect.run import format
from mlirinspect.run.format import BYTECODE_MAGIC, Manifest, StepRecord
from mlirinspect.run.migration import migration_for

if TYPE_CHECKING:
    import networkx

Record = TypeVar("Record")


@dataclass(frozen=True)
class _Stamp:
    format: str
    version: int


def _latest(folder: Path, name: str) -> bytes:
    def read(file: Path) -> bytes:
        # A private repro holds real weights, which have no limit.
        is_repro = name.startswith(format.REPROS)
        return file.read_bytes() if is_repro else read_limited(file, MAX_STORED_BYTES)

    try:
        return read(folder / format.INCOMING / name)
    except FileNotFoundError:
        return read(folder / name)


def is_run(folder: Path) -> bool:
    try:
        stamp = msgspec.json.decode(_latest(folder, format.MANIFEST), type=_Stamp)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError):
        return False
    return stamp.format == format.FORMAT


@dataclass(frozen=True, repr=False)
class Step(StepRecord):
    """One pass applied once, and the IR after it. Step 0 is the source."""

    _run: "Run" = field(kw_only=True, compare=False)

    @property
    def ir(self) -> str:
        """The snapshot has locations, and no weights."""
        return self._run._text(f"{format.SNAPSHOTS}/{self.snapshot}").decode()

    @property
    def suffix(self) -> str:
        """A snapshot is `.mlir`, or else `.ll` for LLVM IR or `.s` for assembly."""
        return Path(self.snapshot).with_suffix("").suffix

    @property
    def title(self) -> str:
        return self.pass_name or "source"

    def graph(self, file: StrPath | None = None) -> "networkx.DiGraph":
        """Return the ops and the values between them. Write them too, to a .graphml or .dot."""
        from mlirinspect.views.graph_files import step_graph

        return step_graph(self._run, self, file)

    def __repr__(self) -> str:
        return f"<Step {self.index}: {self.title}, {self.ops} ops>"


class Run:
    """The steps, findings and report of one lowering. Each file is read once, when first needed."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        if not is_run(self.path):
            what = "is not a run" if self.path.exists() else "does not exist"
            runs = (str(each) for each in self.path.parent.glob("*") if is_run(each))
            hint = suggest(str(path), runs) or "`mlirinspect lower SOURCE` makes one."
            raise InputError(f"{path} {what}", hint)
        version = self._decode(format.MANIFEST, _Stamp, self.read(format.MANIFEST)).version
        if version > format.VERSION:
            raise InputError(
                f"{path} has format {version}, and this mlirinspect reads up to {format.VERSION}",
                "Upgrade mlirinspect.",
            )
        stored = self.read(format.MANIFEST)
        self._migration = migration_for(self._decode(format.MANIFEST, Manifest, stored))
        self.manifest = self._decode(format.MANIFEST, Manifest, self._migration.text(stored))

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def status(self) -> str:
        """This is `lowered`, `failed`, `unproved`, or `incomplete` if the passes were cut short."""
        if not self.manifest.complete:
            return "incomplete"
        return "failed" if self.failure else "unproved" if self.manifest.unproved else "lowered"

    @property
    def failure(self) -> Failure | None:
        return self.manifest.failure

    @property
    def shows_source(self) -> bool:
        """Tell whether the run's pages may hold the text of the model's Python."""
        return not self.manifest.options.no_source

    @property
    def notes(self) -> tuple[str, ...]:
        return self.manifest.notes + self.manifest.toolchain_notes

    @property
    def report(self) -> Path:
        return self.path / format.REPORT

    @property
    def source_file(self) -> Path:
        return self.path / format.SOURCE

    @property
    def original_file(self) -> Path:
        return self.path / format.ORIGINAL

    @property
    def program_file(self) -> Path:
        return self.path / format.PROGRAM

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        if not self._has(format.STEPS):
            return ()
        # A line without its newline was cut off.
        *lines, _ = self._text(format.STEPS).split(b"\n")
        records = (self._decode(format.STEPS, StepRecord, line) for line in lines)
        return tuple(Step(**vars(record), _run=self) for record in records)

    @cached_property
    def provenance(self) -> Provenance:
        if not self._has(format.ORIGINS):
            return Provenance()
        return self._migration.provenance(self._decode(format.ORIGINS, Provenance))

    @property
    def origins(self) -> tuple[Origin, ...]:
        return self.provenance.origins

    @cached_property
    def findings(self) -> Findings:
        if not self._has(format.FINDINGS):
            return Findings()
        stored = self._decode(format.FINDINGS, Findings)
        if stored.check and self._has(format.PRIVATE_CHECK):
            stored = replace(stored, check=self._decode(format.PRIVATE_CHECK, Check))
        return self._migration.findings(stored, self.read)

    @property
    def blockers(self) -> tuple[Blocker, ...]:
        return self.findings.blockers

    @property
    def check(self) -> Check | None:
        """If the compiled model was run, this says how it compared with its reference."""
        return self.findings.check

    @property
    def sizes(self) -> Sizes | None:
        """If `fix --sizes` made the IR, this says which sizes its functions serve."""
        return self.manifest.sizes

    @property
    def fix(self) -> Fix | None:
        """If `fix` made the run, this has the workarounds that the model was lowered with."""
        return self.findings.fix

    def loaded(self) -> "Run":
        """Read its records now, so that they stay as they are if another command replaces it."""
        _ = self.steps, self.provenance, self.findings
        return self

    def step(self, name: int | str) -> Step:
        """Find a step by number, by stage (its last), or by pass (`cse:2` for its second use)."""
        name = str(name)
        self.require_capture()
        if not self.steps:
            raise InputError(f"{self.path} has no steps", "Its source was never imported.")
        if name.removeprefix("-").isdecimal():
            if not -len(self.steps) <= int(name) < len(self.steps):
                last = len(self.steps) - 1
                raise InputError(f"{self.path} has no step {name}", f"Its steps are 0 to {last}.")
            return self.steps[int(name)]
        if in_stage := [step for step in self.steps if step.stage == name]:
            return in_stage[-1]
        pass_name, _, nth = name.partition(":")
        uses = [step for step in self.steps if step.pass_name == pass_name]
        if not uses:
            known = (word for step in self.steps for word in (step.stage, step.title))
            show = shlex.join(["mlirinspect", "show", str(self.path)])
            hint = suggest(name, known) or f"`{show}` lists the steps."
            raise InputError(f"{self.path} has no stage or pass '{name}'", hint)
        if len(uses) == 1 and not nth:
            return uses[0]
        if nth.isdecimal() and 1 <= int(nth) <= len(uses):
            return uses[int(nth) - 1]
        raise InputError(
            f"'{pass_name}' ran at steps {', '.join(str(step.index) for step in uses)}",
            f"Give the step's number, or {pass_name}:1 to {pass_name}:{len(uses)}.",
        )

    def read(self, name: str) -> bytes:
        """Read and unpack a file. Runs get passed around, so a name may not lead outside."""
        file = self.path / name
        if not file.resolve().is_relative_to(self.path.resolve()):
            raise self._damaged(name, "it lies outside the run")
        try:
            with within_memory(file):
                data = _latest(self.path, name)
                if file.suffix != ".zst":
                    return data
                refuse_larger(file, zstandard.frame_content_size(data), MAX_STORED_BYTES)
                return zstandard.decompress(data)
        except OSError as error:
            raise self._damaged(name, error.strerror) from None
        except zstandard.ZstdError as error:
            raise self._damaged(name, error) from None

    def require_capture(self) -> None:
        """Raise InputError if this is a recorded call of which only the verdict was kept."""
        if self.manifest.reached:
            message = f"{self.path} holds only the verdict of a call that succeeded"
            raise InputError(message, "Record the script again, with --all.")

    def verify_source(self) -> None:
        """Raise InputError unless `source_file` is what the import stored."""
        hint = f"Lower its source again: {self.manifest.source}"
        if not self.source_file.is_file():
            raise InputError(f"{self.path} holds no imported IR", hint)
        with self.source_file.open("rb") as stream:
            is_bytecode = stream.read(len(BYTECODE_MAGIC)) == BYTECODE_MAGIC
        if not (is_bytecode and self._migration.is_same_source(self.source_file)):
            raise InputError(f"{self.source_file} has changed since it was imported", hint)

    def was_made_with(self, fingerprint: str, versions: Mapping[str, str]) -> bool:
        return self._migration.is_same_compiler(fingerprint, versions)

    def has_expected_outputs(self) -> bool:
        expected = self.path / format.EXPECTED
        return expected.is_file() and self._migration.has_every_output(
            expected, lambda: self.step(0).ir
        )

    def _text(self, name: str) -> bytes:
        return self._migration.text(self.read(name))

    def _has(self, name: str) -> bool:
        return (self.path / format.INCOMING / name).exists() or (self.path / name).exists()

    def _decode(self, name: str, record: type[Record], data: bytes | None = None) -> Record:
        try:
            return msgspec.json.decode(self._text(name) if data is None else data, type=record)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise self._damaged(name, error) from None

    def _damaged(self, name: str, why: object) -> InputError:
        return InputError(f"{self.path / name} is damaged: {why}", "Lower the source again.")

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from mlirinspect.views.notebook import mime_bundle

        return mime_bundle(self)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.status}>"
