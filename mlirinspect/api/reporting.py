"""Writes the HTML report of a stored run."""

from dataclasses import replace
from pathlib import Path

from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.records.options import StrPath
from mlirinspect.run.store import RunStore
from mlirinspect.views.html.page import render_report


def write_report(run: StrPath, *, no_source: bool | None = None) -> Path:
    """Write `report.html` into the run. The run remembers `no_source` for its later pages."""
    with plain_disk_errors(), RunStore.open(run) as store:
        if no_source is not None:
            store.update(options=replace(store.manifest.options, no_source=no_source))
        store.save_report(render_report(store.run))
        return store.run.report
