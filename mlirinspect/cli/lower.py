"""`mlirinspect lower`."""

import typer

from mlirinspect.api import verbs
from mlirinspect.cli.arguments import Json, Source, source_options
from mlirinspect.cli.live import LiveProgress
from mlirinspect.cli.run_json import run_json
from mlirinspect.cli.summary import failure_lines, stage_lines, status_line
from mlirinspect.cli.terminal import print_json, print_lines, text
from mlirinspect.options import Options


@source_options
def lower(options: Options, source: Source, json: Json = False) -> None:
    """Capture every pass; on failure, pin and reduce; write the report."""
    with LiveProgress() as options["progress"]:
        run = verbs.lower(source, **options)
    if json:
        print_json(run_json(run))
    else:
        failure = failure_lines(run.failure) if run.failure else ()
        print_lines([*failure, *stage_lines(run), status_line(run), text("report: ", run.report)])
    raise typer.Exit(1 if run.failure else 0)
