"""The commits of a checkout. Each is built with the user's command, in a work tree of our own."""

import contextlib
import hashlib
import math
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import filelock

from mlirinspect.errors import InputError
from mlirinspect.files import decode
from mlirinspect.process import Child, Ending, Limits
from mlirinspect.process.shell import in_shell
from mlirinspect.progress import Progress
from mlirinspect.records.options import StrPath
from mlirinspect.toolchain.location import CompilerLocation
from mlirinspect.toolchain.other_versions import worktree
from mlirinspect.toolchain.other_versions.base import (
    Unavailable,
    VersionRange,
    cache_folder,
    ends_of,
)
from mlirinspect.toolchain.other_versions.worktree import GitError, git
from mlirinspect.wording import counted, last_line

_HOW = "--commits A..B --checkout DIR --build 'ninja -C build' --opt build/bin/torch-mlir-opt"
_SHORT_HASH = 10
# A build takes what it takes, and linking LLVM needs much of a machine's memory.
_NO_LIMITS = Limits(math.inf, sys.maxsize)


class Commits(VersionRange):
    def __init__(
        self, text: str, checkout: StrPath | None, build: str | None, installed: CompilerLocation
    ) -> None:
        if not (checkout and build and installed.program):
            lacking = "--checkout" if not checkout else "--build" if not build else "--opt"
            raise InputError(f"--commits needs {lacking} too", f"Write {_HOW}")
        self._checkout, self._build = _top_of(Path(checkout).expanduser()), build
        if re.search(rf"{re.escape(str(self._checkout))}(?![\w.-])", build):
            hint = "It runs at the top of a work tree with each commit in turn: use relative paths."
            raise InputError(f"--build names {self._checkout}, whose commit does not change", hint)
        self._installed = installed
        program = _within(self._checkout, Path(installed.program).expanduser())
        self.identity = str(self._checkout), build, str(program)
        name = hashlib.sha256(ascii((self._checkout, build)).encode()).hexdigest()[:12]
        self._folder = cache_folder() / "builds" / name
        self._tree = self._folder / "tree"
        self._program = self._tree / program
        self._lock = filelock.FileLock(self._folder / "lock")
        self._built: str | None = None
        self._has_made_program = self._keeps_tree = False
        self._subjects = _history(self._checkout, text)
        self.versions = list(self._subjects)

    def announcement(self, trials: int) -> str:
        count = len(self.versions)
        return (
            f"the range has {counted(count, 'commit')}. About {min(trials, count)} will be built, "
            f"in {self._tree}, with their logs beside it. {self._checkout} stays as it is"
        )

    def compiler(self, version: str, progress: Progress) -> CompilerLocation:
        if self._built != version:
            self._claim()
            self._built = None
            progress.status(f"building {self.title(version)}")
            self._build_at(version)
            self._built = version
        return replace(self._installed, program=str(self._program))

    def label(self, version: str) -> str:
        return version[:_SHORT_HASH]

    def title(self, version: str) -> str:
        return f"{self.label(version)} ({self._subjects[version]})"

    def close(self, *, goes_on: bool) -> None:
        if not (goes_on or self._keeps_tree):
            with contextlib.suppress(GitError, InputError):
                self._claim()
                worktree.remove(self._checkout, self._tree)
        self._lock.release()

    def _claim(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            if not self._lock.is_locked:
                self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another bisection builds in {self._tree}", "Wait for it.") from None

    def _build_at(self, commit: str) -> None:
        """A program that an earlier commit left behind must never pass for this one's."""
        if self._program.parent.resolve().is_relative_to(self._tree.resolve()):
            self._program.unlink(missing_ok=True)
        try:
            worktree.check_out(self._checkout, commit, self._tree)
        except GitError as error:
            raise Unavailable(f"it cannot be checked out: {error}") from None
        log = self._folder / f"{self.label(commit)}.log"
        ending = _run_logged(self._build, self._tree, log)
        if ending.status != 0:
            said = _first_error(decode(log.read_bytes())) or f"the command {ending.description}"
            raise Unavailable(f"it does not build: {said[:200]} (see {log})")
        self._has_made_program |= self._program.is_file()
        if not self._has_made_program:
            # A misspelt path should cost neither more builds nor this one.
            self._keeps_tree = True
            hint = f"Give --opt the program's path within {self._tree}, which is kept."
            raise InputError(f"the build succeeds, but makes no {self.identity[-1]}", hint)


def _run_logged(command: str, folder: Path, log: Path) -> Ending:
    """Both streams go into the log as they come, so that it can be watched."""
    log.unlink(missing_ok=True)
    with log.open("ab", buffering=0) as sink:

        def keep(chunks: Iterator[bytes]) -> None:
            sink.writelines(chunks)

        child = Child(
            in_shell(command),
            stdin=subprocess.DEVNULL,
            stdout=sink,
            folder=folder,
            read_stderr=keep,
        )
        try:
            child.wait_for(child.has_ended, _NO_LIMITS)
        finally:
            child.kill()
    return Ending.from_status(child.process.returncode, "")


def _first_error(log: str) -> str:
    """Find the first error in a build's log, whose last line only says that it stopped."""
    error = re.search(r"(?im)^.*\berror(?::| at ).*", log)
    return error[0].strip() if error else last_line(log)


def _top_of(checkout: Path) -> Path:
    try:
        return Path(git(checkout, "rev-parse", "--show-toplevel")).resolve()
    except (GitError, OSError):
        what = "is not a git checkout" if checkout.exists() else "does not exist"
        hint = "Give --checkout a clone of the compiler's repository."
        raise InputError(f"{checkout} {what}", hint) from None


def _within(checkout: Path, program: Path) -> Path:
    """A path into the user's checkout stands for the same place in the work tree."""
    is_from_outside = program.is_absolute() or not Path.cwd().is_relative_to(checkout)
    place = program.parent.resolve() / program.name
    return (
        place.relative_to(checkout)
        if is_from_outside and place.is_relative_to(checkout)
        else program
    )


def _history(checkout: Path, text: str) -> dict[str, str]:
    """Map both ends and the commits between to their subjects. A merge counts as one commit."""
    ends = ends_of(text, "--commits", "v1.0..main")
    older, newer = (_commit(checkout, each or "HEAD") for each in ends)
    for first, last in ((older, newer), (newer, older)):
        if first != last and not git(checkout, "rev-list", "-1", f"{last}..{first}"):
            listing = "log", "--no-show-signature", "--format=%H %s"
            lines = git(checkout, *listing, "--first-parent", f"{first}..{last}")
            lines += "\n" + git(checkout, *listing, "-1", first)
            return {
                line.partition(" ")[0]: line.partition(" ")[2] for line in lines.split("\n")[::-1]
            }
    what = "are one commit" if older == newer else "lie on different branches"
    raise InputError(f"the ends of {text} {what}", "One must be an ancestor of the other.")


def _commit(checkout: Path, name: str) -> str:
    try:
        return git(checkout, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    except GitError:
        hint = "Fetch it first. A shallow clone needs `git fetch --unshallow`."
        raise InputError(f"{checkout} has no commit '{name}'", hint) from None
