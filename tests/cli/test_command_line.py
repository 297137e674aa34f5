import json
import os
import pty
import re
import subprocess

import pytest

from tests.programs import saved
from tests.support import EXAMPLES, MLIRINSPECT, cli

SLICE = EXAMPLES / "slice_negative.mlir"


def packages_imported(*arguments):
    """By the command's own process, as Python's import profile lists them."""
    done = cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    packages = set(re.findall(r"^import time:.*\| +(\w+)", done.stderr, re.MULTILINE))
    assert "click" in packages
    return packages


def on_a_terminal(*arguments):
    reading, writing = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "PAGER": "cat"}
    environment.pop("NO_COLOR", None)
    with subprocess.Popen([*MLIRINSPECT, *map(str, arguments)], stdout=writing, env=environment):
        os.close(writing)
        output = b""
        with os.fdopen(reading, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while True:
                output += terminal.read(65536)
    return output.decode()


def test_help_and_viewing_load_no_compiler(mlp_run):
    for arguments in (["--help"], ["lower", "--help"], ["show", mlp_run.path, "tosa"]):
        assert packages_imported(*arguments).isdisjoint({"torch", "torch_mlir", "transformers"})


def test_work_on_ir_never_imports_torch():
    saved("raise SystemExit('torch was imported')", "torch.py")
    done = cli(
        "lower",
        SLICE,
        "--json",
        env={"PYTHONPATH": os.pathsep.join([".", os.environ.get("PYTHONPATH", "")])},
    )
    assert json.loads(done.stdout)["blockers"][0]["confirmed"]


def test_json_has_the_promised_fields():
    done = cli("lower", "-", "--json", stdin=SLICE.read_text())
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"]) == (1, "failed")
    assert (result["run"], result["report"]) == ("reports/stdin", "reports/stdin/report.html")
    first = {"index": 0, "stage": "torch", "pass": None, "changed": True, "ops": 7}
    assert result["steps"][0].items() >= first.items()
    assert result["failure"].keys() >= {"kind", "stage", "pass", "message"}
    [blocker] = result["blockers"]
    assert blocker.keys() >= {"op", "pass", "kind", "count", "confirmed", "origins", "repro"}
    assert blocker["origins"][0].keys() >= {"op", "file", "line", "module"}
    assert blocker["repro"] == "reports/stdin/repros/01-torch.aten.slice.Tensor/repro.mlir"


def test_ir_is_plain_in_a_pipe_and_coloured_on_a_terminal(mlp_run):
    piped = cli("show", mlp_run.path, "tosa").stdout
    assert "tosa.tanh" in piped
    assert "\x1b" not in piped
    assert "loc(" not in piped
    coloured = on_a_terminal("show", mlp_run.path, "tosa")
    assert "\x1b[" in coloured
    assert re.sub(r"\x1b\[[\d;]*m|\r", "", coloured).strip() == piped.strip()


def test_the_table_lists_every_step(mlp_run):
    rows = re.findall(r"^ *(\d+)  \S+ +(\S+)", cli("show", mlp_run.path).stdout, re.MULTILINE)
    assert rows == [(str(step.index), step.title) for step in mlp_run.steps]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("tossa", "Did you mean 'tosa'"),
        ("999", "Its steps are 0 to"),
        ("canonicalize", "canonicalize:1"),
    ],
)
def test_a_step_that_is_unknown_or_ambiguous_is_refused(mlp_run, step, words):
    done = cli("show", mlp_run.path, step)
    assert done.returncode == 2
    assert words in done.stderr


def test_a_missing_file_suggests_its_neighbour():
    saved("", "model.mlir")
    done = cli("lower", "modle.mlir")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Did you mean 'model.mlir'" in done.stderr


def test_users_text_reaches_the_terminal_as_text():
    file = saved(
        SLICE.read_text().replace("%slice =", "%slice = // \x1b[2J\n"), "[bold]\x1b[31m.mlir"
    )
    done = cli("lower", file)
    assert "[bold]\\x1b[31m.mlir" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
