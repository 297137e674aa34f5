"""Renders a run as one page."""

from dataclasses import asdict
from pathlib import Path

from mlirinspect.report.blobs import Blobs
from mlirinspect.report.blockers import BlockerDetails
from mlirinspect.report.charts import DialectChart, ErrorPlot
from mlirinspect.report.environment import environment
from mlirinspect.report.packing import pack_provenance
from mlirinspect.report.privacy import Censor
from mlirinspect.report.stages import StageView, is_quiet, stages_of
from mlirinspect.report.step_index import StepIndex
from mlirinspect.run import Run, write_atomically

_MOST_PANES = 4


def write_report(run: Run, *, source: bool = True) -> Path:
    """Write the run's report.html. Without `source`, it holds none of the model's Python."""
    censor, blobs, stages = Censor.of(run, source=source), Blobs(), stages_of(run)
    steps = StepIndex(run, blobs, censor)
    panes = _panes(stages, steps) if run.origins else []
    index = {
        "steps": list(map(asdict, steps.entries)),
        "first_step": next((step.index for step in run.steps if step.failed), 0),
        "panes": panes,
        "provenance": pack_provenance(blobs, run.provenance, source=source) if panes else None,
    }
    has_passes = len(run.steps) > 1
    views = {
        "overview": "Overview",
        "passes": "Passes" if has_passes else None,
        "ir": "IR" if run.steps else None,
        "lineage": "Lineage" if panes else None,
    }
    template = environment(censor).get_template("run.html.j2")
    page = template.render(
        run=run,
        source=source,
        views={view: name for view, name in views.items() if name},
        stages=stages,
        seconds=sum(stage.seconds for stage in stages),
        quiet={step.index for step in run.steps if is_quiet(step)},
        gists=steps.gists,
        chart=DialectChart(run.steps) if has_passes else None,
        details=BlockerDetails(run, censor, source=source),
        drawings=_drawings(run),
        error_plot=_error_plot(run),
        index=index,
        blobs=blobs.finish(),
    )
    write_atomically(run.report, page.encode(errors="replace"))
    return run.report


def _panes(stages: list[StageView], steps: StepIndex) -> list[int]:
    """The last steps of the stages that lineage starts with: the first, and the last few."""
    ends = [stage.steps[-1].index for stage in stages if stage.steps]
    traced = [index for index in ends if steps.entries[index].snapshot["origins"]]
    return traced[:1] + traced[1:][1 - _MOST_PANES :]


def _drawings(run: Run) -> list[object]:
    if not run.blockers:
        return []
    # networkx takes a quarter of a second to import, which a run that lowers need not pay.
    from mlirinspect.report.neighbourhood import draw_blockers

    return list(draw_blockers(run))


def _error_plot(run: Run) -> ErrorPlot | None:
    if not (run.check and run.check.errors):
        return None
    blamed = {origin.id for blocker in run.blockers for origin in blocker.origins}
    return ErrorPlot(run.check.errors, blamed)
