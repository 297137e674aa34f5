"""`lower`, `pin` and `reduce`: the same work, taken to different depths."""

from typing import Any, Unpack

from mlirinspect.api.session import open_session
from mlirinspect.diagnose.diagnosis import Depth
from mlirinspect.diagnose.user_check import reduce_with_check
from mlirinspect.options import Options
from mlirinspect.pipeline import SOURCE_STAGE
from mlirinspect.run import Run


def lower(
    source: object,
    args: Any = None,
    *,
    diagnose: bool = True,
    source_text: bool = True,
    **options: Unpack[Options],
) -> Run:
    """Lower a source pass by pass and keep every step. On failure, pin and reduce."""
    with open_session("lower", source, args, options, source_text=source_text) as session:
        if diagnose and session.run.failure:
            session.diagnose(Depth.REDUCE)
    return session.run


def pin(source: object, args: Any = None, **options: Unpack[Options]) -> Run:
    """List every blocker up to the target stage."""
    with open_session("pin", source, args, options, reuse=True) as session:
        if not session.is_diagnosed:
            session.diagnose(Depth.PIN)
    return session.run


def reduce(
    source: object, args: Any = None, *, test: str | None = None, **options: Unpack[Options]
) -> Run:
    """Write the smallest repros of every blocker, or the smallest IR for which `test` succeeds."""
    if test is None:
        with open_session("reduce", source, args, options, reuse=True) as session:
            if session.run.failure:
                session.diagnose(Depth.SCRIPTS)
        return session.run
    if not any(options.get(name) for name in ("to", "pipeline", "pass_pipeline")):
        options |= {"from_": SOURCE_STAGE, "to": SOURCE_STAGE}
    with open_session("reduce", source, args, options) as session:
        if not session.run.failure:
            with session.lab() as lab:
                reduce_with_check(session.run, test, lab, session.progress)
    return session.run
