"""Helpers that tests import."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mlirinspect.cli.common.app import app
from mlirinspect.cli.common.help import SUMMARIES

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
EXAMPLES = ROOT / "examples"
MLIRINSPECT = (sys.executable, "-m", "mlirinspect")
# A recorded script may print a traceback of its own, which has no frame of the package.
OUR_TRACEBACK = f'File "{ROOT / "mlirinspect"}'


def cli(*arguments, stdin=None, env=None):
    """Run the real command. Whatever else it does, it must not print a traceback."""
    done = subprocess.run(
        [*MLIRINSPECT, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        timeout=900,
    )
    assert OUR_TRACEBACK not in done.stderr, done.stderr
    assert "bug in mlirinspect" not in done.stderr, done.stderr
    return done


def need_program(name):
    """The path of a program. Without it, the test is skipped; under CI, it fails."""
    beside_python = Path(sys.executable).parent
    if found := shutil.which(name, path=f"{beside_python}{os.pathsep}{os.environ['PATH']}"):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def commands_of_the_cli():
    return {name: app.get_command(None, name) for name in SUMMARIES}
