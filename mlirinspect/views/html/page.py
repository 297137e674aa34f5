"""Renders a run as one page."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from mlirinspect.run import Run
from mlirinspect.views import facts
from mlirinspect.views.html.background import BackgroundPacker
from mlirinspect.views.html.blockers import BlockerDetails
from mlirinspect.views.html.charts import DialectChart, ErrorPlot
from mlirinspect.views.html.entries import Note
from mlirinspect.views.html.environment import environment
from mlirinspect.views.html.privacy import Censor
from mlirinspect.views.html.stages import StageView, is_quiet, stages_of
from mlirinspect.views.html.step_index import PackedSteps, pack_steps

if TYPE_CHECKING:
    from mlirinspect.views.html.neighbourhood import Drawing

_MOST_PANES = 4


def render_report(run: Run, packer: BackgroundPacker | None = None) -> Iterator[bytes]:
    """The run's report.html, piece by piece: it can be tens of megabytes."""
    censor, stages = Censor.of(run), stages_of(run)
    jinja = environment(censor)
    # Compiled before waiting for the packer, and not in the middle of rendering.
    templates = {name: jinja.get_template(name) for name in jinja.list_templates(["j2"])}
    steps = (packer and packer.result(run)) or pack_steps([run])
    drawings = _drawings(run)
    if drawings and drawings[0]:
        _mark_culprit(run, steps, drawings[0], censor)
    panes = _panes(stages, steps) if steps.provenance else []
    index = {
        "steps": msgspec.to_builtins(steps.entries),
        "first_step": next((step.index for step in run.steps if step.failed), 0),
        "panes": panes,
        "provenance": steps.provenance,
    }
    has_passes = len(run.steps) > 1
    views = {
        "overview": "Overview",
        "passes": "Passes" if has_passes else None,
        "ir": "IR" if run.steps else None,
        "lineage": "Lineage" if panes else None,
    }
    pieces = templates["run.html.j2"].generate(
        wording=facts,
        run=run,
        source=run.shows_source,
        views={view: name for view, name in views.items() if name},
        stages=stages,
        seconds=sum(stage.seconds for stage in stages),
        quiet={step.index for step in run.steps if is_quiet(step)},
        gists=steps.gists,
        chart=DialectChart(run.steps) if has_passes else None,
        details=BlockerDetails(run, censor),
        drawings=drawings,
        error_plot=_error_plot(run),
        index=index,
        blobs=steps.blobs,
    )
    return (each.encode(errors="replace") for each in pieces)


def _panes(stages: list[StageView], steps: PackedSteps) -> list[int]:
    """The last steps of the stages that lineage starts with: the first, and the last few."""
    ends = [stage.steps[-1].index for stage in stages if stage.steps]
    traced = [index for index in ends if steps.entries[index].snapshot["origins"]]
    return traced[:1] + traced[1:][1 - _MOST_PANES :]


def _drawings(run: Run) -> "list[Drawing | None]":
    if not run.blockers:
        return []
    # networkx takes a quarter of a second to import, which a run that lowers need not pay.
    from mlirinspect.views.html.neighbourhood import draw_blockers

    return draw_blockers(run)


def _mark_culprit(run: Run, steps: PackedSteps, drawing: "Drawing", censor: Censor) -> None:
    """A crash leaves no diagnostic, and a diagnostic may point at another op."""
    message = censor(run.blockers[0].failure.brief)
    for step, entry in zip(run.steps, steps.entries, strict=True):
        shows_it = step.index == drawing.step or (step.failed and not step.changed)
        same_ir = step.snapshot == run.steps[drawing.step].snapshot
        if shows_it and same_ir and all(note.line != drawing.line for note in entry.notes):
            entry.notes.insert(0, Note("culprit", message, "", drawing.line))


def _error_plot(run: Run) -> ErrorPlot | None:
    if not (run.check and run.check.errors):
        return None
    blamed = {origin.id for blocker in run.blockers for origin in blocker.origins}
    return ErrorPlot(run.check.errors, blamed)
