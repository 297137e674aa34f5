"""A sweep as it is stored, in the one file that a later sweep needs as its baseline."""

from collections import Counter
from functools import cached_property
from pathlib import Path

import msgspec

from mlirinspect.errors import InputError
from mlirinspect.files import decode
from mlirinspect.records.file_limits import MAX_STORED_BYTES, read_limited
from mlirinspect.records.options import StrPath
from mlirinspect.run.sweep_layout import INDEX, RECORD
from mlirinspect.sweeps.baseline import Change
from mlirinspect.sweeps.ranking import RankedBlocker, rank
from mlirinspect.sweeps.results import Result

FORMAT = "mlirinspect-sweep"
VERSION = 1


class _SweepStamp(msgspec.Struct, frozen=True):
    format: str
    version: int


class Record(_SweepStamp, frozen=True):
    name: str
    created: str
    results: tuple[Result, ...]
    baseline: str | None = None
    changes: tuple[Change, ...] = ()


class Sweep:
    """The results of many lowerings, read from a sweep's folder or from its `sweep.json` alone."""

    def __init__(self, path: StrPath) -> None:
        given = Path(path)
        file = given / RECORD if given.is_dir() else given
        self.path = file.parent
        self.record = _read(file, given)
        self.name = self.record.name
        self.results = self.record.results
        self.changes = self.record.changes
        """The changes are against the baseline, if there was one."""

    @cached_property
    def blockers(self) -> tuple[RankedBlocker, ...]:
        """Merge the blockers of all models. The one that blocks the most comes first."""
        return rank(self.results)

    @property
    def checkout_caveats(self) -> tuple[str, ...]:
        """Each says how the checkout that gave the lines of C++ may differ from the compiler."""
        known = (cause.upstream for each in self.results for cause in each.blockers)
        return tuple(dict.fromkeys(caveat for each in known if each for caveat in each.caveats))

    @property
    def regressions(self) -> tuple[Change, ...]:
        return tuple(each for each in self.changes if each.verdict == "regression")

    @property
    def fixes(self) -> tuple[Change, ...]:
        return tuple(each for each in self.changes if each.verdict == "fix")

    @property
    def worked_around(self) -> tuple[Result, ...]:
        """List the runs that failed, and whose models get through with `fix`."""
        return tuple(each for each in self.results if each.fix and each.fix.status == "fixed")

    @cached_property
    def counts(self) -> dict[str, int]:
        """Count the runs by their status. `unproved` is there only if a run is."""
        found = Counter(each.status for each in self.results)
        return dict.fromkeys(("lowered", "failed", "error", "pending"), 0) | found

    @property
    def achievement(self) -> str:
        """Say what is true of the runs that `counts` has as lowered."""
        is_checked = [bool(each.check) for each in self.results if each.status == "lowered"]
        if not any(each.check or each.unproved for each in self.results):
            return "lowered"
        return "matched" if all(is_checked) else "passed"

    @property
    def status(self) -> str:
        """A sweep is `incomplete` if cut short, `lowered` if every run is, or else `failed`."""
        if self.counts["pending"]:
            return "incomplete"
        return "lowered" if self.counts["lowered"] == len(self.results) else "failed"

    @property
    def passed(self) -> bool:
        """A sweep passes in CI if nothing regressed or, without a baseline, everything lowered."""
        if self.record.baseline is None:
            return self.status == "lowered"
        return self.status != "incomplete" and not self.regressions

    @property
    def index(self) -> Path:
        return self.path / INDEX

    @property
    def junit(self) -> Path:
        return self.path / "junit.xml"

    def __repr__(self) -> str:
        return f"<Sweep {self.path}: {self.counts['lowered']} of {len(self.results)} lowered>"


def is_sweep(folder: Path) -> bool:
    return _stamp(folder / RECORD) is not None


def _stamp(file: Path) -> _SweepStamp | None:
    try:
        stamp = msgspec.json.decode(decode(read_limited(file, MAX_STORED_BYTES)), type=_SweepStamp)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError):
        return None
    return stamp if stamp.format == FORMAT else None


def _read(file: Path, given: Path) -> Record:
    stamp = _stamp(file)
    if not stamp:
        what = "is not a sweep" if given.exists() else "does not exist"
        raise InputError(f"{given} {what}", f"Give the folder of a sweep, or its {RECORD}.")
    if stamp.version > VERSION:
        message = f"{given} has format {stamp.version}, and this mlirinspect reads up to {VERSION}"
        raise InputError(message, "Upgrade mlirinspect.")
    try:
        return msgspec.json.decode(decode(read_limited(file, MAX_STORED_BYTES)), type=Record)
    except (RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{file} is damaged: {error}", "Run that sweep again.") from None
