"""Writes the HTML report of a stored run."""

from pathlib import Path

from mlirinspect import report
from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.options import StrPath
from mlirinspect.run import Run


def write_report(run: StrPath, *, source: bool = True) -> Path:
    """Write `report.html` into the run. Without `source`, it holds none of the model's Python."""
    with plain_disk_errors():
        return report.write_report(Run(run), source=source)
