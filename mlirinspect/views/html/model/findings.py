"""What the Model view can colour its parts by, apart from the steps: findings, by their origins."""

from mlirinspect.records.workaround import Workaround
from mlirinspect.run import Run
from mlirinspect.views.html.blockers import BlockerDetails
from mlirinspect.views.html.privacy import Censor
from mlirinspect.views.html.steps.packing import Json


def findings_by_origin(run: Run, censor: Censor) -> Json:
    blockers = [
        {
            "title": censor(blocker.title),
            "detail": censor(BlockerDetails.reason(blocker)),
            "origins": [origin.id for origin in blocker.places],
        }
        for blocker in run.blockers
    ]
    workarounds = [
        {
            "title": censor(each.op),
            "detail": censor(f"is replaced with {each.replacement}"),
            "origins": origins_of(each, run),
        }
        for each in (run.fix.workarounds if run.fix else ())
    ]
    points = run.check.errors if run.check else ()
    errors = [(point.origin, point.error, point.own_error) for point in points]
    return {"blockers": blockers, "workarounds": workarounds, "errors": errors}


def origins_of(workaround: Workaround, run: Run) -> list[int]:
    """List the ops of the lines, in the layers, where a workaround was applied."""
    places = {(place.file, place.line, place.module) for place in workaround.places}
    return [each.id for each in run.origins if (each.file, each.line, each.module) in places]
