"""Renders a run as one page."""

import base64
import gzip
from pathlib import Path

import jinja2

from mlirinspect.ir.text import strip_locations
from mlirinspect.run import Run, write_atomically


def write_report(run: Run) -> Path:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    distinct = {step.snapshot: step for step in run.steps}
    snapshots = {
        name: base64.b64encode(gzip.compress(strip_locations(step.ir).encode(), 4)).decode()
        for name, step in distinct.items()
    }
    page = environment.get_template("report.html.j2").render(run=run, snapshots=snapshots)
    write_atomically(run.report, page.encode())
    return run.report
