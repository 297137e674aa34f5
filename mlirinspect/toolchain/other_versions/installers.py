"""Asks the user's own installer, pip or uv, so that their indexes, proxies and logins hold."""

import importlib.metadata
import importlib.util
import math
import re
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from mlirinspect.errors import SetupError
from mlirinspect.process import Finished, Limits, run_program
from mlirinspect.toolchain.other_versions.base import Unavailable

# An installer has its own timeouts, and a download may be slow.
_NO_LIMIT = Limits(seconds=math.inf)
# A source distribution would run its own code, and take hours to build.
_ONLY_THESE_WHEELS = ("--no-deps", "--only-binary", ":all:")


class Installer(ABC):
    name: str

    @abstractmethod
    def releases(self, package: str, oldest: Version | None, *, prereleases: bool) -> list[str]:
        """List those that suit this Python, at least from `oldest` on. May be Unavailable."""

    @abstractmethod
    def install(self, requirements: Sequence[str], folder: Path) -> None:
        """Put just these packages into a folder, outside any environment. May be Unavailable."""


class Pip(Installer):
    name = "pip"

    def releases(self, package: str, oldest: Version | None, *, prereleases: bool) -> list[str]:
        said = self._run(
            "index", "versions", "--only-binary", ":all:", *["--pre"] * prereleases, package
        )
        listed = re.search(r"^Available versions: (.*)", said, re.MULTILINE)
        return listed[1].replace(",", " ").split() if listed else []

    def install(self, requirements: Sequence[str], folder: Path) -> None:
        # --no-user overrules a setting that pip would refuse beside --target.
        elsewhere = "--no-user", "--no-compile", "--target", str(folder)
        self._run("install", *_ONLY_THESE_WHEELS, *elsewhere, *requirements)

    def _run(self, *arguments: str) -> str:
        quiet = "--no-input", "--disable-pip-version-check", "--no-color"
        command = [sys.executable, "-P", "-m", "pip", *quiet, *arguments]
        return _output_of(run_program(command, _NO_LIMIT))


class Uv(Installer):
    name = "uv"

    def __init__(self, program: str) -> None:
        self._program = program

    def releases(self, package: str, oldest: Version | None, *, prereleases: bool) -> list[str]:
        """uv lists no releases, but it tells the newest one below any bound."""
        found = [self._newest(package, prereleases)]
        while not oldest or Version(found[-1]) > oldest:
            # `<` would leave out the prereleases of its own bound.
            try:
                found.append(self._newest(f"{package}<={found[-1]},!={found[-1]}", prereleases))
            except Unavailable:
                break
        return found

    def install(self, requirements: Sequence[str], folder: Path) -> None:
        self._run("install", "--target", str(folder), *requirements)

    def _newest(self, requirement: str, prereleases: bool) -> str:
        policy = f"--prerelease={'allow' if prereleases else 'disallow'}"
        bare = "--no-header", "--no-annotate", "--resolution=highest"
        return self._run("compile", "-", policy, *bare, stdin=requirement).split("==")[1].split()[0]

    def _run(self, verb: str, *arguments: str, stdin: str = "") -> str:
        command = [self._program, "pip", verb, "--python", sys.executable, "--color=never"]
        command += [*_ONLY_THESE_WHEELS, *arguments]
        return _output_of(run_program(command, _NO_LIMIT, stdin=stdin.encode()))


def usual_installer() -> Installer:
    """Choose the one that installed mlirinspect, or else the one that there is."""
    uv, has_pip = shutil.which("uv"), importlib.util.find_spec("pip")
    installed_by = importlib.metadata.distribution("mlirinspect").read_text("INSTALLER") or ""
    if uv and (installed_by.strip() == Uv.name or not has_pip):
        return Uv(uv)
    if not has_pip:
        message = "there is neither pip nor uv here, to install other releases with"
        raise SetupError(message, "Add pip with: python -m ensurepip")
    return Pip()


def _output_of(finished: Finished) -> str:
    """Raise Unavailable if the installer failed, with its words from its first error on."""
    if finished.ending.status == 0:
        return finished.stdout.decode(errors="replace")
    error = re.search(r"(?ms)^\s*(?:ERROR:|error:|\N{MULTIPLICATION SIGN}) (.*)", finished.stderr)
    said = " ".join((error[1] if error else finished.stderr).split())
    raise Unavailable(said[:300] or f"the installer {finished.ending.description}")
