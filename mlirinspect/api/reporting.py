"""Writes the HTML report of a stored run."""

from dataclasses import replace
from pathlib import Path

from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.records.options import StrPath
from mlirinspect.run import Run, amend_manifest
from mlirinspect.views import html as report


def write_report(run: StrPath, *, no_source: bool | None = None) -> Path:
    """Write `report.html` into the run. The run remembers `no_source` for its later pages."""
    options = Run(run).manifest.options
    with plain_disk_errors():
        if no_source is not None and no_source != options.no_source:
            amend_manifest(Path(run), options=replace(options, no_source=no_source))
        return report.write_report(Run(run))
