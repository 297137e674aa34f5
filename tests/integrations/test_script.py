"""`mlirinspect record`, on scripts in processes of their own."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import mlirinspect
from tests.support import CASES, MLIRINSPECT, cli
from tests.test_compatibility import promised

CALLS = """
import atexit, sys
from torch_mlir.fx import export_and_import
from models import *

atexit.register(lambda: print("at exit", export_and_import(*model(lowers)) is not None))
print(__name__, sys.argv[1:], sys.stdin.read(), sys.path, sys._getframe().f_back)
torch.manual_seed(0)
module = export_and_import(*model(lowers), output_type="tosa")
print(module.operation.get_asm(enable_debug_info=True))
try:
    export_and_import(*model(branches))
except Exception as error:
    print(type(error), torch.rand(1))
export_and_import(*model(lacks_tosa), output_type="tosa")
"""
CRASH = """
from torch_mlir import fx
from models import *

fx.export_and_import(*model(crashes_linalg), output_type="linalg-on-tensors")
"""
HANG = f"""
from torch_mlir import compiler_utils, ir
from torch_mlir.dialects import torch

torch.register_dialect(context := ir.Context())
module = ir.Module.parseFile({str(CASES / "hang_linalg_boolean_mask.mlir")!r}, context)
for name in "torchdynamo-export-to-torch", "torch-backend-to-linalg-on-tensors":
    pipeline = f"builtin.module({{name}}-backend-pipeline)"
    compiler_utils.run_pipeline_with_repro_report(module, pipeline, "")
"""


def start(*command, **settings):
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **settings)


def test_the_script_sees_what_it_would_have_seen_and_each_call_is_a_run(with_models):
    Path("script.py").write_text(CALLS)
    words = ("script.py", "--json", "-o", "two words")
    plain = start(sys.executable, *words, input="piped")
    recorded = start(*MLIRINSPECT, "record", "-o", "out", *words, input="piped")
    assert recorded.stdout == plain.stdout and "at exit True" in plain.stdout
    errors = [re.sub(r"(?m)^W\d+ [\d:. ]+", "", each.stderr) for each in (plain, recorded)]
    assert errors[1].startswith(errors[0]) and "TorchMlirCompilerError" in plain.stderr
    assert recorded.returncode == 1 and "4 calls: 2 lowered, 2 did not" in recorded.stderr

    runs = [mlirinspect.Run(each) for each in sorted(Path("out").glob("*/"))]
    assert [run.status for run in runs] == ["lowered", "failed", "failed", "lowered"]
    assert not runs[0].steps and "`if`" in runs[1].blockers[0].failure.cause
    assert Path("forward.log").read_text() == "ran\n" * 2
    [blocker] = runs[2].blockers
    origin = blocker.origins[0]
    assert blocker.confirmed and (origin.module, origin.source) == (
        "1",
        "return torch.cumprod(x, 0)",
    )
    assert "two words" not in runs[2].manifest.command


OWN_OPS = """
import torch

SCALE = torch.tensor(2.0)
library = torch.library.Library("shop", "FRAGMENT")
library.define("halved(Tensor x) -> Tensor")
library.impl("halved", lambda x: x / SCALE, "CompositeImplicitAutograd")
library.define("opaque(Tensor x) -> Tensor")
library.impl("opaque", lambda x: torch.from_numpy(x.numpy() + 1), "CPU")
torch.library.register_fake("shop::opaque", torch.empty_like)

@torch.library.custom_op("shop::clip", mutates_args=())
def clip(x: torch.Tensor, limit: float) -> torch.Tensor:
    return limit * torch.ops.shop.halved(x).tanh()

clip.register_fake(lambda x, limit: torch.empty_like(x))
"""
OWN_CLASSES = """
import contextlib, dataclasses, typing
import own_ops
from models import *
from torch_mlir.fx import export_and_import
from transformers.utils import ModelOutput

open("script.log", "a").write("ran")

class Pair(typing.NamedTuple):
    left: torch.Tensor
    right: torch.Tensor

@dataclasses.dataclass
class Box:
    pair: Pair
    unused: None = None

@dataclasses.dataclass
class Scores(ModelOutput):
    logits: torch.Tensor = None
    box: Box = None

torch.export.register_dataclass(Box)
x = torch.rand(3)
for compute, given in [
    (lambda p: Scores(p.left + 1, Box(Pair(p.right * 2, p.left * 3))), Pair(x, x + 5)),
    (lambda x: own_ops.clip(torch.ops.shop.halved(x), 3.0), x),
    (lambda x: torch.ops.shop.opaque(x), x),
]:
    with contextlib.suppress(Exception):
        export_and_import(Computes(compute), given, output_type="tosa", func_name="forward")
"""


def test_a_run_goes_on_without_the_scripts_classes_and_ops(with_models):
    Path("own_ops.py").write_text(OWN_OPS)
    Path("script.py").write_text(OWN_CLASSES)
    classes, inlinable, opaque = mlirinspect.record("script.py", diagnose=False).runs
    Path("own_ops.py").unlink()

    outputs = mlirinspect.check(classes).check.outputs
    names = [
        "output['logits']",
        *(f"output['box']['pair']['{each}']" for each in ("left", "right")),
    ]
    assert [(each.name, each.matches) for each in outputs] == [(name, True) for name in names]
    fixed = mlirinspect.fix(inlinable)
    assert fixed.status == "lowered" and fixed.check.outputs[0].matches
    assert "func.func @forward" in fixed.steps[0].ir
    assert mlirinspect.lower(opaque, strict=True, diagnose=False).steps
    assert torch.ops.shop.opaque(torch.ones(1)) == 2
    assert Path("script.log").read_text() == "ran"


def test_the_workarounds_for_a_model_files_own_ops_are_proved():
    model = """
class Model(torch.nn.Module):
    def forward(self, x):
        return clip(torch.ops.mill.halved(x), 3.0)

def build():
    return Model(), (torch.rand(3),)
"""
    Path("model.py").write_text(OWN_OPS.replace("shop", "mill") + model)
    # Stock's table takes in the custom ops that exist when it is first made, so the process is new.
    fixed = start(*MLIRINSPECT, "fix", "model.py")
    assert fixed.returncode == 0, fixed.stdout


def test_a_call_that_kills_the_script_is_diagnosed(with_models):
    Path("crash.py").write_text(CRASH)
    printed = json.loads(cli("record", "--json", "-m", "crash").stdout)
    [run] = printed["runs"]
    assert set(printed) == promised("json-of-record")
    assert printed["script_status"] < 0 and run["run"] == "reports/crash"
    assert (run["blockers"][0]["kind"], run["blockers"][0]["confirmed"]) == ("crash", True)
    assert mlirinspect.Run(run["run"]).program_file.exists()


def test_a_call_that_hangs_is_stopped_at_the_limit():
    Path("hang.py").write_text(HANG)
    recording = mlirinspect.record("hang.py", timeout=2, diagnose=False)
    assert [run.status for run in recording.runs] == ["lowered", "failed"]
    assert recording.failed[0].failure.kind.is_runaway and recording.failed[0].failure.pass_name


def test_a_script_without_calls_is_no_success_and_keeps_its_own_sitecustomize():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("mine = 7")
    Path("quiet.py").write_text(
        "import sitecustomize as s, sys; print(s.mine, 'torch' in sys.modules)"
    )
    done = cli("record", "quiet.py", env={"PYTHONPATH": "site"})
    assert done.returncode == 1 and done.stdout == "7 False\n" and "nothing recorded" in done.stderr
    assert not Path("reports").exists()


def test_the_script_decides_what_a_signal_means():
    Path("waits.py").write_text(
        "import signal, sys, time\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))\n"
        "print('ready', file=sys.stderr, flush=True)\n"
        "time.sleep(600)"
    )
    command = [*MLIRINSPECT, "record", "--json", "waits.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        os.kill(process.pid, signal.SIGTERM)
        assert json.loads(process.communicate()[0]) == {"runs": [], "script_status": 7}


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["scrip.py"], "Did you mean 'script.py'"),
        (["-o", ".", "script.py"], "is not a run"),
        (["-o", "script.py/out", "script.py"], "is not a run"),
        (["cells.ipynb"], "mlirinspect.recording()"),
        (["--timeout", "0", "script.py"], "above 0"),
    ],
)
def test_bad_input_is_refused_before_the_script_runs(words, error):
    Path("script.py").write_text("print('ran')")
    Path("cells.ipynb").write_text("{}")
    done = cli("record", *words)
    assert (done.returncode, done.stdout) == (2, "") and error in done.stderr
