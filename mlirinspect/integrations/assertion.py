"""`assert_matches`: `check` as an assertion, for a test suite."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, Unpack
from unittest import mock

from mlirinspect.api.checking import check
from mlirinspect.api.lowering import plain_disk_errors
from mlirinspect.process import scratch_folder
from mlirinspect.records.check_request import Ranges
from mlirinspect.records.options import Options, StrPath
from mlirinspect.run import Run
from mlirinspect.run.store import RunStore
from mlirinspect.views.html.surroundings import update_surroundings
from mlirinspect.views.terminal.verdict import verdict_with_notes


def assert_matches(
    source: object,
    args: Any = None,
    *,
    inputs: StrPath | Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    range: Ranges = (),
    example_only: bool = False,
    msg: str | Callable[[str], str] | None = None,
    **options: Unpack[Options],
) -> None:
    """Assert that the model compiles, and is shown to give its reference's values.

    The AssertionError holds the verdict, and names the run. `msg` goes before the verdict or, if it
    is a function, rewrites it. An assertion that holds leaves no run, unless `output` asks for one.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    # pytest would print torch's many empty records of this log below the verdict.
    unlogged = mock.patch.object(logging.getLogger("torch.__trace"), "disabled", True)
    with unlogged, plain_disk_errors(), scratch_folder() as scratch:
        output = options.get("output")
        run = check(
            source,
            args,
            inputs=inputs,
            rtol=rtol,
            atol=atol,
            range=range,
            example_only=example_only,
            **options | {"output": output or scratch / "run"},
        )
        if run.status == "lowered":
            return
        verdict = verdict_with_notes(run if output else _kept(run)).plain
    raise AssertionError(
        msg(verdict) if callable(msg) else "\n\n".join(filter(None, (msg, verdict)))
    )


def _kept(run: Run) -> Run:
    kept = RunStore.copy(run, None)
    update_surroundings(kept.path)
    return kept
