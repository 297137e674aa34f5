"""`record`: runs a script as Python would, and makes a run of each call of torch-mlir in it."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Unpack

import psutil

from mlirinspect.errors import InputError, did_you_mean
from mlirinspect.integrations.inside.hooks import ALL_VARIABLE, SPOOL_VARIABLE
from mlirinspect.integrations.recording import Recording, RecordingRequest
from mlirinspect.integrations.runs import make_runs
from mlirinspect.integrations.spool import calls_in, compiling_in
from mlirinspect.process import scratch_folder
from mlirinspect.process.ending import Ending
from mlirinspect.records.failure import Kind
from mlirinspect.records.options import Options, StrPath
from mlirinspect.records.origin import public_path

_STARTUP = Path(__file__).with_name("startup")
_SECONDS_BETWEEN_LOOKS = 0.05


def record(
    script: StrPath,
    args: Sequence[StrPath] = (),
    *,
    module: bool = False,
    capture_all: bool = False,
    diagnose: bool = True,
    stdout: IO[Any] | None = None,
    **options: Unpack[Options],
) -> Recording:
    """Run `python script args`, or `python -m script args`, and make a run of each call."""
    target = os.fspath(script)
    if isinstance(args, str):
        raise InputError("args must be a list of words, not one string")
    if not (module or (target and Path(target).exists())):
        near = did_you_mean(target, map(str, Path(target).parent.glob("*.py")))
        raise InputError(f"{target!r} does not exist", near or "For a module, write -m MODULE.")
    if target.endswith(".ipynb"):
        hint = "In its cell, put the call inside `with mlirinspect.recording():`."
        raise InputError(f"{target} is a notebook, which Python cannot run", hint)
    how = ["-m"] if module else []
    # The script's arguments may be private, and the command is shown in reports.
    shown = shlex.join(["mlirinspect", "record", *how, public_path(target)]) + " ..." * bool(args)
    request = RecordingRequest.checked(
        target if module else Path(target).stem, shown, options, diagnose
    )
    with scratch_folder() as spool:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), os.getenv("PYTHONPATH")])),
            SPOOL_VARIABLE: str(spool),
            ALL_VARIABLE: "1" * capture_all,
        }
        command = [sys.executable, *(how or ["--"]), target, *map(str, args)]
        process = subprocess.Popen(command, env=environment, stdout=stdout, close_fds=False)
        supervisor = _Supervisor(process, spool, request.options)
        status = supervisor.wait()
        runs = make_runs(calls_in(spool), request, Ending.from_status(status), supervisor.stopped)
    return Recording(runs, status)


class _Supervisor:
    """This waits for the script. Inside the compiler, Python hears no signal and knows no limit."""

    def __init__(self, process: subprocess.Popen[bytes], spool: Path, options: Options) -> None:
        self._process, self._spool = process, spool
        self._seconds = options.get("timeout")
        self._memory = int(options.get("memory_limit") or 0)
        self._interrupted_at: float | None = None
        self._looks: dict[Path, int] = {}
        self.stopped: dict[Path, Ending] = {}

    def wait(self) -> int:
        with self._passing_signals_on():
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    return self._process.wait(_SECONDS_BETWEEN_LOOKS)
                if self._seconds or self._memory or self._interrupted_at:
                    self._stop_runaways()

    def _stop_runaways(self) -> None:
        for folder, pid in compiling_in(self._spool):
            # Counting looks, not reading a clock, leaves out the time of a pause.
            self._looks[folder] = self._looks.get(folder, 0) + 1
            with contextlib.suppress(psutil.Error):
                script = psutil.Process(self._process.pid)
                for process in (script, *script.children(recursive=True)):
                    if process.pid == pid and (ending := self._reason_to_stop(folder, process)):
                        self.stopped.setdefault(folder, ending)
                        process.kill()

    def _reason_to_stop(self, folder: Path, process: psutil.Process) -> Ending | None:
        if self._seconds and self._looks[folder] * _SECONDS_BETWEEN_LOOKS > self._seconds:
            return Ending(f"was stopped after {self._seconds:g} s", Kind.TIMEOUT)
        if self._memory and process.memory_info().rss > self._memory:
            return Ending("was stopped at the memory limit", Kind.MEMORY)
        if self._interrupted_at and time.monotonic() > self._interrupted_at + 1:
            return Ending("was interrupted")
        return None

    @contextlib.contextmanager
    def _passing_signals_on(self) -> Iterator[None]:
        """The script decides what a signal means. Its calls are still made into runs."""

        def hear(number: int, _: object) -> None:
            self._interrupted_at = self._interrupted_at or time.monotonic()
            if number != signal.SIGINT or not _is_in_foreground():
                self._process.send_signal(number)

        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        before = {number: signal.signal(number, hear) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _is_in_foreground() -> bool:
    """In the foreground, the terminal sends Ctrl-C to the script as well."""
    if sys.platform == "win32":
        return True
    with contextlib.suppress(OSError), Path(os.ctermid()).open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
