"""The verbs that take a source."""

from typing import Any, Unpack

from mlirinspect.api.lowering import make_run, open_toolchain, plain_disk_errors
from mlirinspect.options import Options, given
from mlirinspect.report import write_report
from mlirinspect.run import Run
from mlirinspect.sources import resolve


def lower(source: object, args: Any = None, **options: Unpack[Options]) -> Run:
    """Lower a source pass by pass, keep every step, and write the report."""
    options = given(options)
    resolved = resolve(source, args, options)
    with plain_disk_errors(), open_toolchain(resolved, options) as toolchain:
        run = make_run("lower", resolved, options, toolchain)
        write_report(run)
    return run
