"""What a range of releases and a range of commits have in common."""

import os
from abc import ABC, abstractmethod
from pathlib import Path

import platformdirs

from mlirinspect.errors import InputError
from mlirinspect.progress import Progress
from mlirinspect.toolchain.location import CompilerLocation

CACHE_VARIABLE = "MLIRINSPECT_CACHE"


class Unavailable(Exception):
    """A version does not install, build or start. The message says which, and why."""


class VersionRange(ABC):
    versions: list[str]
    """There are at least two, and the oldest comes first."""
    identity: tuple[str, ...]
    """Two ranges with one identity give the same compiler for a version."""

    @abstractmethod
    def announcement(self, trials: int) -> str:
        """Say what it takes to try about so many versions, before any of that is done."""

    @abstractmethod
    def compiler(self, version: str, progress: Progress) -> CompilerLocation:
        """Install or build a version. It may last only until the next call. May be Unavailable."""

    def label(self, version: str) -> str:
        """Name a version briefly."""
        return version

    def title(self, version: str) -> str:
        """Name a version so that a reader knows what it is."""
        return version

    def close(self, *, goes_on: bool) -> None:  # noqa: B027
        """Unless the search `goes_on` later, remove what was kept only for that."""


def cache_folder() -> Path:
    chosen = os.environ.get(CACHE_VARIABLE)
    return (
        Path(chosen).expanduser().absolute()
        if chosen
        else platformdirs.user_cache_path("mlirinspect")
    )


def ends_of(text: str, flag: str, example: str) -> tuple[str, str]:
    """Split `A..B`. Either end may be empty."""
    first, dots, last = (each.strip() for each in text.partition(".."))
    if not dots or last.startswith(".") or ".." in last or not (first or last):
        raise InputError(f"cannot read {flag} '{text}'", f"Write two ends, as in {example}")
    return first, last
