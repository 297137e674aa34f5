"""The interface to a compiler.

A toolchain must be able to take in a source and to run the passes of a stage. The rest are
abilities that it may have: to split a stage into single passes, to listen to their patterns, and to
name a program that replays them.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Self

from mlirinspect.ir.model import Module
from mlirinspect.process import Ending, Limits
from mlirinspect.process.protocol import TaskError
from mlirinspect.process.worker import Worker
from mlirinspect.records.failure import Diagnostic, Failure, Kind, kind_of_error
from mlirinspect.records.origin import with_public_paths
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain.listening.trace import PassTrace

MAX_DIAGNOSTICS = 200
MAX_MESSAGE_CHARS = 4000
SNAPSHOT_ELEMENTS = 64
"""A snapshot elides constants with more elements than this: they may be folded weights."""
EXPERIMENT_ELEMENTS = 4096
"""Experiments keep the values of constants up to this size, since folds may depend on them."""

LocationPart = str | tuple[str, int]
"""A part of a location is a name, or a file and a line."""


class Form(Enum):
    """How IR is printed."""

    SNAPSHOT = auto()
    """A snapshot has custom syntax and locations, and no weights."""
    GENERIC = auto()
    """`ir.generic` reads this: generic syntax, with locations and small constants."""
    GENERIC_NAMING_WEIGHTS = auto()
    """Resources keep their names and lose their data."""
    GENERIC_WITH_WEIGHTS = auto()
    CUSTOM_WITH_WEIGHTS = auto()
    """Both forms with weights have locations too."""
    PLAIN = auto()
    """Repros have this form: custom syntax without locations, and nothing elided."""


class Checkpoint(NamedTuple):
    """A toolchain may store the IR after so many passes, weights and all, as it goes by."""

    passes: int
    file: Path


@dataclass(frozen=True)
class RunOptions:
    snapshots: bool = False
    """If this is set, each pass's result has a snapshot of the IR after it."""
    form: Form | None = None
    """If all passes succeed, one more result follows, with the IR in this form."""
    file: Path | None = None
    """If all passes succeed, the IR is stored here as bytecode, with its weights and locations."""
    fresh: bool = False
    """Use a process that has done nothing else, and keep the backtrace of a crash."""
    checkpoint: Checkpoint | None = None


@dataclass(frozen=True)
class PassResult:
    seconds: float = 0.0
    ir: str | None = None
    """After a failure this is the broken IR, if the pass left any."""
    diagnostics: tuple[Diagnostic, ...] = ()
    diagnostics_dropped: int = 0
    failure: Failure | None = None


@dataclass(frozen=True)
class Outcome:
    """How a list of passes ended."""

    completed: int
    """This many passes succeeded."""
    failure: Failure | None = None
    ir: str | None = None


@dataclass(frozen=True)
class LabelledOp:
    """An op of the source, and what its own location said before it got its origin's label."""

    name: str
    operator: str | None
    frames: tuple[tuple[str, int], ...]
    """The innermost file and line come first. The file of IR given as text is "-"."""
    scope: str | None

    @classmethod
    def at(cls, name: str, operator: str | None, location: Sequence[LocationPart]) -> Self:
        frames = tuple(part for part in location if isinstance(part, tuple))
        names = (part for part in location if isinstance(part, str))
        scope = next((each for each in names if not each.startswith("origin:")), None)
        return cls(name, operator, frames, scope)


@dataclass(frozen=True)
class Alternative:
    """The same passes with one of the compiler's flags changed."""

    passes: tuple[Pass, ...]
    change: str
    """This words the change, as in "with --iree-opt-const-eval=false"."""
    options: Mapping[str, str]
    """These options of ours choose it. A change that only tells where the fault is has none."""
    stages: tuple[str, ...] = ()
    """The change has its effect in these stages, if not in all."""
    cause: str = ""
    """If the change helps, this says what was wrong without it."""


class InvalidIR(TaskError):
    """The IR does not parse or does not verify."""

    def __init__(self, error: Diagnostic) -> None:
        super().__init__(error)
        self.error = error


class Toolchain(ABC):
    """A toolchain does one thing at a time; `clone` makes another for another thread."""

    program_name: str | None = None
    """This names the user's own program, if one runs the passes."""
    worker: Worker
    """This process has torch-mlir's bindings loaded, and a runtime may work in it too."""
    least_seconds = 1.0
    """However small its IR, a pass is not taken to hang before this time."""

    @abstractmethod
    def versions(self) -> dict[str, str]: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a short hash that changes when the compiler is rebuilt, replaced or upgraded."""

    def left_to_the_wheel(self, passes: Sequence[Pass]) -> list[Pass]:
        """List the passes that the installed torch-mlir runs in place of the user's program."""
        return []

    def expand(self, passes: Sequence[Pass]) -> tuple[Pass, ...]:
        """Turn named pipelines into single passes. An unknown pass or option is an InputError.

        Without this ability, each pass or pipeline is one step, as it is written.
        """
        return tuple(passes)

    @abstractmethod
    def ingest(
        self, source: Path | str | bytes, bytecode: Path, limits: Limits
    ) -> list[LabelledOp]:
        """Label each op of the source as an origin, and store the result. May raise InvalidIR."""

    @abstractmethod
    def results(
        self, source: Path | str, passes: Sequence[Pass], limits: Limits, options: RunOptions
    ) -> Generator[PassResult, None, None]:
        """Yield a result for reading the source, then one for each pass, up to a failure.

        This may raise InvalidIR.
        """

    def steps(
        self,
        source: Path,
        passes: Sequence[Pass],
        limits: Limits,
        checkpoint: Checkpoint | None = None,
    ) -> Generator[PassResult, None, None]:
        """Yield the source's snapshot, then each pass's, up to a failure."""
        return self.results(
            source, passes, limits, RunOptions(snapshots=True, fresh=True, checkpoint=checkpoint)
        )

    def run(
        self,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        *,
        form: Form | None = None,
        fresh: bool = False,
    ) -> Outcome:
        """Run passes, and print the IR in `form` if they succeed. May raise InvalidIR."""
        *earlier, last = self.results(source, passes, limits, RunOptions(form=form, fresh=fresh))
        return Outcome(len(earlier) - 1 if last.failure else len(passes), last.failure, last.ir)

    def hand_over(
        self, source: Path | str, passes: Sequence[Pass], file: Path, limits: Limits
    ) -> Failure | None:
        """Run passes, and store their result with its weights for the `worker` to read."""
        # Printing the weights is slow, but the bindings may not read another program's bytecode.
        form = Form.CUSTOM_WITH_WEIGHTS if self.program_name else None
        options = RunOptions(form=form, file=None if form else file)
        *_, last = self.results(source, passes, limits, options)
        if form and last.ir:
            file.write_text(last.ir, "utf-8")
        return last.failure

    def listen(self, source: str, passes: Sequence[Pass], limits: Limits) -> list[PassTrace]:
        """Trace the patterns of each pass, up to a failure. A pass that dies has no trace.

        The source may have unregistered ops. Never take a verdict from this. May raise InvalidIR.
        """
        return [PassTrace(each, deaf="this compiler does not tell") for each in passes]

    def native_opt(self, passes: Sequence[Pass]) -> Path | None:
        """Name a program that can run these passes by itself, if there is one."""
        return None

    def driver_command(self, phases: Sequence[Pass], file: str) -> list[str]:
        """Give the stock command that takes a file through phases. Other passes have none."""
        return []

    def dispatch_alone(
        self, source: str, phases: Sequence[Pass], name: str, file: str, limits: Limits
    ) -> tuple[str, list[str]] | None:
        """Give the IR of one dispatch, and the stock command that compiles it from a file."""
        return None

    def alternatives(self, passes: Sequence[Pass], module: Module) -> list[Alternative]:
        """Propose other flags with which the module might come out right."""
        return []

    @abstractmethod
    def clone(self) -> Self: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def fingerprint_of(binaries: Iterable[Path], versions: Mapping[str, str]) -> str:
    """Size and time stand for a file, as hashing gigabytes would take longer than a lowering."""
    stamps = sorted((stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, binaries))
    return hashlib.sha256(repr((stamps, sorted(versions.items()))).encode()).hexdigest()[:16]


def error_failure(
    failing: Pass, diagnostics: Sequence[Diagnostic], *, from_verifier: bool
) -> Failure:
    """Describe the failure of a pass that gave up in good order."""
    silent = Diagnostic("error", "the pass failed without a message")
    first = next((each for each in diagnostics if each.severity == "error"), silent)
    kind = kind_of_error(first.message, from_verifier=from_verifier)
    return Failure(kind, first.message, failing.stage, failing.name, first.location)


def first_error_message(diagnostics: Iterable[Diagnostic]) -> str:
    return next((each.message for each in diagnostics if each.severity == "error"), "")


def death_failure(
    failing: Pass, ending: Ending, last_words: str, said: Iterable[Diagnostic] = ()
) -> Failure:
    """How the process of a pass ended decides its failure, whatever the pass said before."""
    return Failure(
        ending.kind or Kind.CRASH,
        f"{failing.name} {ending.description}",
        failing.stage,
        failing.name,
        signal=ending.signal,
        detail=with_public_paths(last_words[-MAX_MESSAGE_CHARS:]).strip(),
        error_before=first_error_message(said),
    )


def death_outside_passes(ending: Ending) -> InvalidIR:
    message = f"the compiler {ending.description} on reading or printing it"
    return InvalidIR(Diagnostic("error", message))
