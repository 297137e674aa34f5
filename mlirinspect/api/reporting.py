"""Writes the HTML report of a stored run."""

from os import PathLike
from pathlib import Path

from mlirinspect import report
from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.run import Run


def write_report(run: Run | str | PathLike[str], *, source: bool = True) -> Path:
    """Write `report.html` into the run. Without `source`, it holds none of the model's Python."""
    with plain_disk_errors():
        return report.write_report(run if isinstance(run, Run) else Run(run), source=source)
