"""`mlirinspect show`. To start quickly, it imports what needs NumPy only where it is used."""

from collections.abc import Iterator
from pathlib import Path

import click
from rich.text import Text

from mlirinspect.cli.common.arguments import (
    json_flag,
    no_pager_flag,
    option,
)
from mlirinspect.cli.common.help import PanelCommand
from mlirinspect.errors import InputError
from mlirinspect.ir.text import strip_locations
from mlirinspect.records.failure import headline
from mlirinspect.run import Run, Step
from mlirinspect.views.facts import ir_after_failure
from mlirinspect.views.json.run import run_json, step_json
from mlirinspect.views.terminal.console import (
    command,
    err,
    note_line,
    out,
    print_json,
    print_lines,
    printable,
    stage_width,
    text,
)
from mlirinspect.views.terminal.highlight import highlight
from mlirinspect.views.terminal.paging import Painter, page, wants_colour
from mlirinspect.views.terminal.summary import failure_lines, status_line
from mlirinspect.wording import counted


@click.command(cls=PanelCommand)
@click.argument("folder", type=Path, metavar="RUN", help="The folder of a run, or an IR file.")
@click.argument("step", required=False, help="A number, a stage or a pass.")
@option("--locations", is_flag=True, help="Keep the ops' locations.")
@option(
    "--trace",
    metavar="WHAT",
    help="Follow an op, FILE:LINE or module through the steps. "
    "After a STEP, also one of its line numbers or %values, back to the Python.",
)
@option(
    "--graph", metavar="FILE", help="Write the STEP's dataflow graph to a .graphml or .dot file."
)
@no_pager_flag
@json_flag
def show(
    folder: Path,
    step: str | None,
    locations: bool,
    trace: str | None,
    graph: str | None,
    no_pager: bool,
    json: bool,
) -> None:
    if folder.is_file() or str(folder) == "-":
        if (step, trace, graph) != (None, None, None):
            hint = f"`{command('lower', folder)}` makes a run of it."
            raise InputError(f"{folder} is a file, and only a run has steps", hint)
        _show_file(str(folder), locations, no_pager, json)
        return
    run = Run(folder)
    if graph is not None:
        if step is None or trace is not None:
            hint = f"As in `{command('show', folder, 0, '--graph', graph)}`."
            raise InputError("--graph needs a STEP, and no --trace", hint)
        _write_graph(run.step(step), graph, json)
    elif trace is not None:
        _show_lineage(run, trace, step, no_pager, json)
    elif step is not None:
        _show_step(run, run.step(step), locations, no_pager, json)
    elif json:
        print_json(run_json(run))
    else:
        failure = failure_lines(run.failure) if run.failure else ()
        print_lines([*_step_table(run), text(), *failure, status_line(run)])


def _write_graph(step: Step, file: str, json: bool) -> None:
    graph = step.graph(file)
    if json:
        print_json(step_json(step) | {"graph": file})
    else:
        size = f"{counted(len(graph), 'op')} and {counted(len(graph.edges), 'edge')}"
        print_lines(
            [text(("wrote: ", "bold green"), f"{file}, with the {size} of step {step.index}")]
        )


def _show_lineage(run: Run, what: str, step: str | None, no_pager: bool, json: bool) -> None:
    from mlirinspect.api.comparing import trace
    from mlirinspect.views.json.compare import lineage_json
    from mlirinspect.views.terminal.lineage_text import lineage_lines

    lineage = trace(run, what, step)
    if json:
        print_json(lineage_json(lineage))
    else:
        page(map(Painter(wants_colour()).line, lineage_lines(lineage)), no_pager)


def _show_step(run: Run, step: Step, locations: bool, no_pager: bool, json: bool) -> None:
    ir = step.ir if locations or step.suffix != ".mlir" else strip_locations(step.ir)
    if json:
        print_json(step_json(step) | {"op_counts": step.op_counts, "ir": ir})
        return
    _print_ir(ir, no_pager)
    for diagnostic in step.diagnostics:
        err.print(text((f"{diagnostic.severity}: ", "bold"), headline(diagnostic.message)))
    if step.failed and step.index:
        err.print(note_line(f"{step.title} failed; this is {ir_after_failure(step)}."))
    if run.status == "incomplete":
        err.print(status_line(run))


def _show_file(name: str, locations: bool, no_pager: bool, json: bool) -> None:
    from mlirinspect.api.comparing import read_file
    from mlirinspect.ir.lines.listing import Listing
    from mlirinspect.ir.lines.syntax import syntax_of
    from mlirinspect.views.terminal.live import LiveProgress

    with LiveProgress() as progress:
        ir = read_file(name, progress)
    ir = ir if locations else strip_locations(ir)
    if json:
        print_json({"file": name, "op_counts": Listing(ir, syntax_of(name)).op_counts, "ir": ir})
    else:
        _print_ir(ir, no_pager)


def _print_ir(ir: str, no_pager: bool) -> None:
    if out.is_terminal:
        ir = highlight(printable(ir)) if wants_colour() else printable(ir)
    page(ir.removesuffix("\n").split("\n"), no_pager)


def _step_table(run: Run) -> Iterator[Text]:
    width = max((len(step.title) for step in run.steps), default=0)
    stages = stage_width(step.stage for step in run.steps)
    header = f"step  {'stage':<{stages}}{'pass':<{width}}{'ops':>9}{'change':>9}{'ms':>8}"
    yield text((header, "bold"))
    for before, step in zip((None, *run.steps), run.steps, strict=False):
        change = f"{step.ops - before.ops:+,}" if before and step.changed else ""
        row = (
            f"{step.index:>4}  {step.stage:<{stages}}{step.title:<{width}}{step.ops:>9,}{change:>9}"
        )
        row += f"{step.seconds * 1000:>8,.0f}" if before else ""
        said = len(step.diagnostics) + step.diagnostics_dropped
        remarks = ["failed"] * step.failed + [counted(said, "diagnostic")] * bool(said)
        style = "bold red" if step.failed else "" if step.changed else "dim"
        yield text((f"{row}  {', '.join(remarks)}".rstrip(), style))
