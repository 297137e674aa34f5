"""Ends our children when we die, even by `kill -9`.

A child that hangs inside a pass cannot notice that its parent is gone, so a tiny third process
does: it reads which children are alive, and kills them once its input closes. This file is also
that process's program, so it imports nothing from the package.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading

_lock = threading.Lock()
_reaper: "subprocess.Popen[bytes] | None" = None


def watch(pid: int) -> None:
    _send(pid)


def forget(pid: int) -> None:
    _send(-pid)


def kill_group(pid: int) -> None:
    """Kill a child that leads its own session, and whatever it started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/f", "/t", "/pid", str(pid)], capture_output=True)
        else:
            os.killpg(pid, signal.SIGKILL)


def _send(signed_pid: int) -> None:
    global _reaper
    with _lock:
        if _reaper is None or _reaper.poll() is not None:
            _reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
        assert _reaper.stdin
        _reaper.stdin.write(b"%d\n" % signed_pid)


def _reap() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    alive = set()
    for pid in map(int, sys.stdin):
        if pid > 0:
            alive.add(pid)
        else:
            alive.discard(-pid)
    for pid in alive:
        kill_group(pid)


if __name__ == "__main__":
    _reap()
