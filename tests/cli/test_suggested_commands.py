"""Every command that mlirinspect prints is run, and so is each that those print in turn.

The sources lie outside the working directory, in a folder with a space in its name, and so do
the runs. A run keeps neither path, so a command that is rebuilt from it carelessly would fail.
"""

import contextlib
import io
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest
import torch
import transformers

from mlirinspect.cli.common.app import app
from mlirinspect.errors import MlirInspectError
from mlirinspect.toolchain import bundled_opt
from mlirinspect.views.terminal.console import err
from tests.programs import F32, function, unary
from tests.support import CASES, EXAMPLES, cli

SOURCES = Path("../my sources")
SUGGESTED = re.compile(
    r"^(?:next|try): +mlirinspect (.*?)(?:  # .*)?$"
    r"|(?:lowers with|more:|kept:|model:) mlirinspect (.*)"
    r"|`mlirinspect (\w+ [^`]+)`",
    re.MULTILINE,
)
MODEL = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return {}
def build():
    return Model(), (torch.tensor([[0.25, 0.5], [0.75, 0.125]]),)
"""
SCRIPT = """
from torch_mlir import fx
model, inputs = build()
fx.export_and_import(model, *inputs, output_type="tosa")
"""
PYTHON = {
    "healthy": "x.tanh()",
    "blocked": "x.acos()",
    "wrong": "(x > 0.5).long() + torch.tensor(2654435761)",
    "inexact": "torch.expm1(x * 1e-8) * 1e8",
    "noisy": "x + torch.rand_like(x)",
    "branching": "x if x.sum() > 0 else -x",
}
OLD_ONNX = """<ir_version: 8, opset_import: ["" : 11]>
main (float[2,6] x) => (float[2,6] y) { positive = Relu(x) y = Softmax(positive) }"""
BLOCKED_ONNX = """<ir_version: 8, opset_import: ["" : 17]>
main (float[2,6] x) => (float[2,6] y) { y = Acos(x) }"""


class Acos(torch.nn.Module):
    def forward(self, x):
        return x.acos()


@pytest.fixture(autouse=True)
def sources(in_scratch_folder, monkeypatch):
    Path("work").mkdir()
    monkeypatch.chdir("work")
    SOURCES.mkdir()
    for name, result in PYTHON.items():
        (SOURCES / f"{name}.py").write_text(MODEL.format(result))
        (SOURCES / f"{name}_script.py").write_text(MODEL.format(result) + SCRIPT)
    for name, text in (("old", OLD_ONNX), ("blocked", BLOCKED_ONNX)):
        onnx.save(onnx.parser.parse_model(text), SOURCES / f"{name}.onnx")
    (SOURCES / "blocked.mlir").write_text(function([unary("y", "acos", "x")], {"y": F32}))
    (SOURCES / "nowhere.mlir").write_text(function([unary("y", "erfinv", "x")], {"y": F32}))
    for file in (
        CASES / "crash_var_of_scalar.mlir",
        CASES / "verdicts" / "stablehlo_left_over.mlir",
        CASES / "verdicts" / "private_main.mlir",
        EXAMPLES / "view_inferred.mlir",
    ):
        shutil.copy(file, SOURCES)


def execute(words):
    """Return a command's exit status and all that it printed. One process serves them all."""
    if words[0] == "record" or "--debugger" in words:
        done = cli(*words, stdin="")
        return done.returncode, done.stdout + done.stderr
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            return app.main(words, standalone_mode=False) or 0, printed.getvalue()
        except MlirInspectError as error:
            return error.exit_status, f"{printed.getvalue()}{error}"
        finally:
            err.file = None


def suggestions_in(printed):
    commands = (shlex.split("".join(each)) for each in SUGGESTED.findall(printed))
    # A word in capitals stands for something that the user has to fill in.
    return [each for each in commands if not {"RUN", "SOURCE", "--help"} & set(each)]


def follow(command, fully=False):
    """Run a command and all that it leads to. Return the status of each suggested command.

    A `fix` is cut short, unless it is to be run `fully`.
    """
    first = [str(SOURCES.resolve() / w[1:]) if w[0] == "@" else w for w in shlex.split(command)]
    pending, statuses, kinds = suggestions_in(execute(first)[1]), {}, set()
    for words in pending:
        # A command on a later run of the same kind would only repeat one that has been tried.
        if (kind := (words[0], *words[2:])) not in kinds:
            kinds.add(kind)
            if words[0] == "fix" and not fully:
                words += ["--budget", "0.01", "--no-run"]
            status, printed = execute(words)
            assert status in (0, 1), f"{shlex.join(words)}\n{printed}"
            statuses[" ".join(kind)] = status
            pending += suggestions_in(printed)
    return statuses


RUN = "'../my run'"
LINALG = "lower --pipeline linalg"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("lower @blocked.mlir", {LINALG: 0}),
        ("lower @blocked.mlir --no-diagnose", {"pin": 1, LINALG: 0}),
        ("lower @nowhere.mlir", {"bisect": 1}),
        ("lower @crash_var_of_scalar.mlir", {"replay --debugger gdb": 0}),
        ("lower @stablehlo_left_over.mlir", {"show linalg": 0}),
        ("lower @private_main.mlir", {}),
        ("bisect @view_inferred.mlir --op tosa.reshape", {}),
        ("show @blocked.mlir 0", {"lower": 1}),
        ("lower @blocked.py", {LINALG: 0}),
        ("check @wrong.py", {"check --pipeline linalg": 0}),
        ("check @inexact.py --pipeline linalg", {"check --skip convert-math-to-llvm": 0}),
        ("check @noisy.py --pipeline linalg", {}),
        ("lower @old.onnx --pipeline linalg", {"lower --pipeline linalg --opset 13": 0}),
        ("lower @blocked.onnx", {LINALG: 0}),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_a_verdict_suggests_works(command, expected):
    output = "" if command.startswith("show") else f" -o {RUN}"
    assert follow(command + output).items() >= expected.items()


@pytest.mark.parametrize("source", ["blocked.py", "branching.py", "old.onnx"])
def test_what_a_later_command_on_the_run_suggests_works(source):
    execute(["lower", str(SOURCES.resolve() / source), "--to", "tosa", "-o", "../my run"])
    for later in (f"pin {RUN}", f"replay {RUN}", f"emit {RUN} cse:9 -o x", f"show {RUN} nothing"):
        follow(later)


@pytest.mark.parametrize(("name", "expected"), [("healthy", "check"), ("blocked", "fix")])
def test_what_a_recording_suggests_works(name, expected):
    assert follow(f"record -o {RUN} @{name}_script.py", fully=True)[expected] == 0
    if name == "healthy":
        assert "again, with --all" in execute(["emit", "../my run", "-o", "x.mlir"])[1]


@pytest.mark.parametrize("source", ["blocked.mlir", "blocked.onnx"])
def test_ir_and_onnx_are_offered_a_fix_that_works(source):
    assert follow(f"lower @{source} -o {RUN}", fully=True)["fix"] == 0


def test_what_a_saved_program_suggests_works():
    torch.export.save(torch.export.export(Acos(), (torch.rand(2),)), SOURCES / "saved.pt2")
    assert follow(f"lower @saved.pt2 -o {RUN}").keys() == {LINALG, "fix"}


def test_what_a_model_folder_suggests_works():
    sizes = {"n_layer": 1, "n_embd": 4, "n_head": 1, "vocab_size": 8, "n_positions": 8}
    transformers.GPT2Config(**sizes).save_pretrained(SOURCES / "tiny")
    lowering = "lower @tiny --no-weights --seq-len 4 --dtype bf16 --to tosa-profile --no-diagnose"
    printed = execute(shlex.split(lowering.replace("@tiny", shlex.quote(str(SOURCES / "tiny")))))[1]
    [fix] = [each for each in suggestions_in(printed) if each[0] == "fix"]
    assert execute([*fix, "--budget", "0.01"])[0] in (0, 1)


@pytest.mark.parametrize("flag", ["--mlir-print-ir-after-all", "--mlir-print-op-on-diagnostic"])
def test_what_a_log_or_a_pasted_error_suggests_works(flag):
    command = [bundled_opt(), SOURCES / "blocked.mlir", "--torch-backend-to-tosa-backend-pipeline"]
    flags = [flag, "--mlir-print-ir-module-scope", "--mlir-disable-threading"]
    said = subprocess.run([*command, *flags], capture_output=True, text=True).stderr
    (SOURCES / "said.log").write_text(said)
    assert follow(f"lower @said.log -o {RUN}")


def test_what_a_run_with_the_users_program_suggests_works():
    statuses = follow(f"lower @blocked.mlir --opt {bundled_opt()} --to tosa -o {RUN}")
    assert 0 in statuses.values()
