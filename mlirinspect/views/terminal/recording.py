"""The runs of a recorded script: the failures in full, and the rest counted."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from mlirinspect.process.ending import Ending
from mlirinspect.run import Run
from mlirinspect.views.facts import blocker_title
from mlirinspect.views.terminal.console import command, text
from mlirinspect.views.terminal.summary import status_line
from mlirinspect.views.terminal.verdict import verdict_lines
from mlirinspect.views.workarounds import fix_command
from mlirinspect.wording import counted

_MOST_IN_FULL = 3
_MOST_ROWS = 20
_NO_CALL = (
    "the script made no call of export_and_import, stateless_fx_import, lower_mlir_module or "
    "run_pipeline_with_repro_report, and none of IREE's compiler"
)


def runs_lines(runs: Sequence[Run]) -> Iterator[Text]:
    if not runs:
        yield text(("nothing recorded: ", "bold yellow"), _NO_CALL)
        yield text(
            ("hint: ", "bold cyan"), "For a file that only builds a model, use `mlirinspect lower`."
        )
    elif len(runs) == 1:
        yield from _in_full(runs[0])
    else:
        yield from _several(runs)


def script_line(status: int) -> Text:
    return text(("script: ", "bold"), Ending.from_status(status).description)


def brief_lines(run: Run) -> Iterator[Text]:
    yield status_line(run)
    for blocker in run.blockers[:1]:
        where = [f" at {each.position}" for each in blocker.origins[:1] if each.file]
        yield text(f"blocker: {blocker_title(blocker).subject}", *where)
    yield text(f"report: {run.report}")


def _in_full(run: Run) -> Iterator[Text]:
    if not run.manifest.reached:
        yield from verdict_lines(run, (), fix=fix_command(run))
        return
    yield status_line(run)
    yield text(("run:    ", "bold"), run.path)
    if run.program_file.exists():
        yield text(("next:   ", "bold"), command("check", run.path))


def _several(runs: Sequence[Run]) -> Iterator[Text]:
    failed = [(number, run) for number, run in enumerate(runs, 1) if run.status != "lowered"]
    for number, run in failed[:_MOST_IN_FULL]:
        yield text((f"call {number} of {len(runs)}, at {run.manifest.source}", "bold"))
        yield from verdict_lines(run, (), fix=fix_command(run))
        yield text()
    rest = failed[_MOST_IN_FULL:]
    for _, run in rest[:_MOST_ROWS]:
        yield Text.assemble(status_line(run), text((f"  {run.path}", "dim")))
    if len(rest) > _MOST_ROWS:
        yield text((f"and {len(rest) - _MOST_ROWS} more that did not lower", "dim"))
    counts = f"{len(runs) - len(failed):,} lowered, {len(failed):,} did not"
    yield text((f"{counted(len(runs), 'call')}: ", "bold"), counts)
    yield text(("runs:   ", "bold"), runs[0].path.parent)
