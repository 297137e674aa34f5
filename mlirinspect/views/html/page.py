"""Renders a run as one page."""

from collections.abc import Iterator

import msgspec

from mlirinspect.run import Run
from mlirinspect.views import facts, root_causes, workarounds
from mlirinspect.views.html.blockers import BlockerDetails
from mlirinspect.views.html.charts import DialectChart, ErrorPlot
from mlirinspect.views.html.commands import needed_elsewhere, suggested_commands
from mlirinspect.views.html.environment import environment
from mlirinspect.views.html.locating import BlockerFinder, Sighting
from mlirinspect.views.html.model.findings import findings_by_origin
from mlirinspect.views.html.neighbourhood import draw
from mlirinspect.views.html.privacy import Censor
from mlirinspect.views.html.stages import StageView, is_quiet, stages_of
from mlirinspect.views.html.steps.background import BackgroundPacker
from mlirinspect.views.html.steps.entries import Note
from mlirinspect.views.html.steps.index import PackedSteps, pack_steps
from mlirinspect.views.html.surroundings import surroundings
from mlirinspect.views.quantisation import float_lines

_MOST_PANES = 4
_TELLING_PHASES = ("input", "flow", "executable-targets")
"""These have an op in linalg, in its dispatch and as code. Later ones only launch dispatches."""


def render_report(run: Run, packer: BackgroundPacker | None = None) -> Iterator[bytes]:
    """Render the run's report.html piece by piece, since it can be tens of megabytes."""
    censor, stages = Censor.of(run), stages_of(run)
    steps = (packer and packer.result(run)) or pack_steps([run])
    sightings = list(map(BlockerFinder(run).find, run.blockers))
    if sightings and sightings[0]:
        _mark_culprit(run, steps, sightings[0], censor)
    panes = _panes(run, stages, steps) if steps.provenance else []
    index = {
        "steps": msgspec.to_builtins(steps.entries),
        "first_step": next((step.index for step in run.steps if step.failed), 0),
        "panes": panes,
        "provenance": steps.provenance,
        "unpacked": steps.unpacked,
        "model": steps.model and {"parts": steps.model, **findings_by_origin(run, censor)},
    }
    has_passes = len(run.steps) > 1
    views = {
        "overview": "Overview",
        "passes": "Passes" if has_passes else None,
        "ir": "IR" if run.steps else None,
        "lineage": "Lineage" if panes else None,
        "model": "Model" if steps.model else None,
    }
    commands = suggested_commands(run)
    template = environment(censor).get_template("run.html.j2")
    pieces = template.generate(
        wording=facts,
        fixing=workarounds,
        root_causes=root_causes,
        float_lines=float_lines(run),
        run=run,
        source=run.shows_source,
        surroundings=surroundings(run),
        commands=commands,
        needed_elsewhere=needed_elsewhere(run, commands),
        views={view: name for view, name in views.items() if name},
        stages=stages,
        seconds=sum(stage.seconds for stage in stages),
        quiet={step.index for step in run.steps if is_quiet(step)},
        gists=steps.gists,
        chart=DialectChart(run.steps) if has_passes else None,
        details=BlockerDetails(run, censor),
        sightings=sightings,
        drawings=[sighting and draw(sighting) for sighting in sightings],
        error_plot=_error_plot(run),
        index=index,
        blobs=steps.blobs,
    )
    return (each.encode(errors="replace") for each in pieces)


def _panes(run: Run, stages: list[StageView], steps: PackedSteps) -> list[int]:
    """Choose the steps that lineage starts with: the ends of the first stage and the last few."""
    ends = [stage.steps[-1].index for stage in stages if stage.steps]
    traced = [index for index in ends if steps.entries[index].snapshot["origins"]]
    if run.manifest.pipeline.has_phases:
        traced[1:] = [index for index in traced[1:] if run.steps[index].stage in _TELLING_PHASES]
    # Of the stages past MLIR, only the last gets a pane.
    traced = [index for index in traced[:-1] if run.steps[index].suffix == ".mlir"] + traced[-1:]
    return traced[:1] + traced[1:][1 - _MOST_PANES :]


def _mark_culprit(run: Run, steps: PackedSteps, sighting: Sighting, censor: Censor) -> None:
    """A crash leaves no diagnostic, and a diagnostic may point at another op."""
    if sighting.line is None:
        return
    message = censor(run.blockers[0].failure.brief)
    for step, entry in zip(run.steps, steps.entries, strict=True):
        shows_it = step.index == sighting.step.index or (step.failed and not step.changed)
        same_ir = step.snapshot == sighting.step.snapshot
        if shows_it and same_ir and all(note.line != sighting.line for note in entry.notes):
            entry.notes.insert(0, Note("culprit", message, "", sighting.line))


def _error_plot(run: Run) -> ErrorPlot | None:
    if not (run.check and run.check.errors):
        return None
    blamed = {origin.id for blocker in run.blockers for origin in blocker.origins}
    return ErrorPlot(run.check.errors, blamed)
