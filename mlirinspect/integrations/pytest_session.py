"""A pytest session with `--mlirinspect`: a failing test gets the verdicts of its failing calls."""

import contextlib
import shlex
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from mlirinspect.errors import MlirInspectError
from mlirinspect.integrations.inside.hooks import Hooks
from mlirinspect.integrations.recording import RecordingRequest
from mlirinspect.integrations.runs import UNKNOWN_ENDING, make_runs
from mlirinspect.integrations.spool import SpooledCall, State, calls_in, discard
from mlirinspect.integrations.survivor import survivor
from mlirinspect.process import scratch_folder
from mlirinspect.views.terminal.recording import brief_lines, runs_lines

_NAME = "mlirinspect"


class RecordedSession:
    """With xdist each worker has its own session, and the controller has one that outlives them."""

    def __init__(self, config: pytest.Config) -> None:
        self._reports = config.invocation_params.dir / config.getoption("mlirinspect_output")
        self._summary: list[str] = []
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        if given := getattr(config, "workerinput", {}).get(_NAME):
            self._spool = Path(given)
        else:
            self._spool = stack.enter_context(scratch_folder())
            stack.enter_context(survivor(self._spool, self._request("")))
        self._workers = stack.enter_context(scratch_folder()) if not given else self._spool
        stack.enter_context(Hooks(self._spool, keep_all=False, programs=0))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        (spool := self._workers / node.gateway.id).mkdir(exist_ok=True)
        node.workerinput[_NAME] = str(spool)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, report: Any) -> None:
        self._explain(report, calls_in(self._workers / report.node.gateway.id))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, Any]:
        """Each phase of a test gets a report, and so does each subtest, while its test goes on."""
        report = yield
        pending = calls_in(self._spool)
        own = [each for each in pending if call.start <= each.started <= call.stop]
        if report.failed:
            # It may fail over what an earlier subtest, or a fixture, caught and kept.
            self._settle(report, own if _failed_among(own) else pending)
        elif call.when != "setup":
            self._settle(report, own if call.when == "call" else pending)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, Any]:
        self._settle(report := (yield), calls_in(self._spool))
        return report

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._summary += getattr(report, _NAME, ())

    def pytest_collectreport(self, report: Any) -> None:
        self._summary += getattr(report, _NAME, ())

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._summary:
            terminalreporter.section(_NAME)
            terminalreporter.line("\n".join(self._summary))

    def _settle(self, report: Any, calls: Sequence[SpooledCall]) -> None:
        """A call that fails in a test that passes was expected to."""
        if report.failed:
            self._explain(report, calls)
        discard(calls)

    def _explain(self, report: Any, calls: Sequence[SpooledCall]) -> None:
        if not (calls := _failed_among(calls)):
            return
        try:
            runs = make_runs(calls, self._request(report.nodeid), UNKNOWN_ENDING)
        except (MlirInspectError, OSError) as error:
            report.sections.append((_NAME, f"no run could be made: {error}"))
            return
        verdict = "\n".join(map(str, runs_lines(runs)))
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection(_NAME, verdict)
        else:
            report.sections.append((_NAME, verdict))
        brief = [f"  {line}" for run in runs for line in brief_lines(run)]
        # An attribute of a report travels with it from a worker to the controller.
        setattr(report, _NAME, [report.nodeid, *brief])

    def _request(self, test: str) -> RecordingRequest:
        command = shlex.join(["mlirinspect", "record", "-m", "pytest", *filter(None, [test])])
        name = test.rpartition("::")[2] or "session"
        return RecordingRequest(name, command, {}, reports=self._reports)


def _failed_among(calls: Sequence[SpooledCall]) -> list[SpooledCall]:
    return [call for call in calls if call.state is not State.RETURNED]
