"""The releases of torch-mlir or IREE. Each is installed once, into a folder of its own."""

import importlib.metadata
import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import filelock
from packaging.version import InvalidVersion, Version

from mlirinspect.errors import InputError, MlirInspectError, SetupError
from mlirinspect.process import Limits
from mlirinspect.process.interpreter import Interpreter
from mlirinspect.progress import Progress
from mlirinspect.toolchain.location import CompilerLocation
from mlirinspect.toolchain.other_versions.base import (
    Unavailable,
    VersionRange,
    cache_folder,
    ends_of,
)
from mlirinspect.toolchain.other_versions.installers import usual_installer
from mlirinspect.wording import counted, joined

_FLAG, _EXAMPLE = "--releases", "3.8.0..3.14.0"
_MOST_LISTED = 20


class Releases(VersionRange):
    def __init__(self, text: str, installed: CompilerLocation, *, runs_models: bool) -> None:
        """The ends of `text` need not be releases, and either may be left out."""
        self._installed = replace(installed, program=None, then_wheel=False)
        self._installer = usual_installer()
        self._packages = ["iree-base-compiler" if installed.is_iree else "torch-mlir"]
        self._packages += ["iree-base-runtime"] * (installed.is_iree and runs_models)
        # A wheel suits one Python on one platform, and machines may share a home folder.
        platform = f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"
        self._cache = cache_folder() / "releases" / platform
        self.identity = tuple(self._packages)
        self.versions = self._between(*_bounds(text))

    def announcement(self, trials: int) -> str:
        package, count = self._packages[0], len(self.versions)
        span = f"{package} has {count} releases from {self.versions[0]} to {self.versions[-1]}"
        if not (missing := sum(bool(self._lacking(each)) for each in self.versions)):
            return f"{span}, and {self._cache} holds them all"
        size = _installed_size(self._packages)
        return (
            f"{span}. {self._installer.name} will download {joined(self._packages)} for up to "
            f"about {counted(min(trials, missing), 'release')}"
            f"{f', of some {size >> 20:,} MB each' * bool(size)}, into {self._cache}. "
            "Your environment stays as it is"
        )

    def compiler(self, version: str, progress: Progress) -> CompilerLocation:
        folder = self._folder_of(version)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{folder}.lock"):
            for package in self._lacking(version):
                progress.status(f"installing {package} {version} with {self._installer.name}")
                self._install(package, version)
        if self._installed.is_iree:
            return replace(self._installed, iree_packages=folder)
        return self._torch_mlir_in(folder)

    def title(self, version: str) -> str:
        return f"{self._packages[0]} {version}"

    def _folder_of(self, version: str) -> Path:
        return self._cache / self._packages[0] / version

    def _lacking(self, version: str) -> list[str]:
        folder = self._folder_of(version)
        return [each for each in self._packages if not (folder / f".has-{each}").exists()]

    def _install(self, package: str, version: str) -> None:
        """A package counts as there once its mark is, so one that was cut short is fetched anew.

        It goes through a folder aside, since pip will not add to a namespace package in a target.
        """
        folder = self._folder_of(version)
        aside = folder.with_name(f".{version}.partial")
        shutil.rmtree(aside, ignore_errors=True)
        try:
            self._installer.install([f"{package}=={version}"], aside)
            shutil.copytree(aside, folder, copy_function=os.replace, dirs_exist_ok=True)
        except Unavailable as why:
            raise Unavailable(f"{package} does not install: {why}") from None
        finally:
            shutil.rmtree(aside, ignore_errors=True)
        (folder / f".has-{package}").touch()

    def _torch_mlir_in(self, folder: Path) -> CompilerLocation:
        """Use the release's bindings or, if they are too old for us, its `torch-mlir-opt`."""
        libraries = folder / "torch_mlir" / "_mlir_libs"
        why_not = "it has no Python bindings"
        # torch_mlir is a namespace package, so Python would quietly take the installed bindings.
        if (libraries / "__init__.py").is_file():
            location = replace(self._installed, python=Interpreter.with_packages(folder))
            try:
                with location.open() as toolchain:
                    toolchain.run("module {}", (), Limits())
            except MlirInspectError as error:
                why_not = error.message
            else:
                return location
        if program := shutil.which("torch-mlir-opt", path=libraries):
            return replace(self._installed, program=program, then_wheel=True)
        raise Unavailable(f"it does not start: {why_not}")

    def _between(self, oldest: Version | None, newest: Version | None) -> list[str]:
        """Nightly builds count if an end is one. Without a network, the cache alone may do."""
        package, installer = self._packages[0], self._installer
        prereleases = any(each and each.is_prerelease for each in (oldest, newest))
        cached = [each.parent.name for each in self._cache.glob(f"{package}/*/.has-{package}")]
        try:
            names = installer.releases(package, oldest, prereleases=prereleases)
        except Unavailable as why:
            if not {oldest, newest} <= set(map(Version, cached)):
                hint = f"Check that {installer.name} reaches an index that has it."
                raise SetupError(f"cannot list the releases of {package}: {why}", hint) from None
            names = []
        known = {Version(name): name for name in (*cached, *names)}
        chosen = [
            name
            for version, name in sorted(known.items())
            if (oldest or version) <= version <= (newest or version)
            and (prereleases or not version.is_prerelease)
        ]
        if len(chosen) < 2:
            latest = [known[each] for each in sorted(known)[-_MOST_LISTED:]]
            raise InputError(
                f"{installer.name} finds {counted(len(chosen), 'release')} of {package} in that "
                "range, and a bisection needs two",
                f"It finds {', '.join(latest) or 'none at all'}. For nightly builds, name their "
                f"page in ${installer.name.upper()}_FIND_LINKS.",
            )
        return chosen


def _bounds(text: str) -> tuple[Version | None, Version | None]:
    try:
        oldest, newest = (
            Version(each) if each else None for each in ends_of(text, _FLAG, _EXAMPLE)
        )
    except InvalidVersion:
        hint = f"Write two versions, as in {_EXAMPLE}. For a range of commits, use --commits."
        raise InputError(f"cannot read {_FLAG} '{text}'", hint) from None
    return (newest, oldest) if oldest and newest and oldest > newest else (oldest, newest)


def _installed_size(packages: Sequence[str]) -> int:
    """Another release is about as large as the installed one, if there is one."""
    installed = (each for name in packages for each in importlib.metadata.distributions(name=name))
    return sum(file.size or 0 for each in installed for file in each.files or ())
