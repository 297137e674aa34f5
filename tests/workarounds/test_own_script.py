"""`--workarounds`: a script that the user keeps, applied before the import."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import mlirinspect
from mlirinspect import InputError
from mlirinspect.views.next_step import source_as_stored
from mlirinspect.views.workarounds import fix_command
from tests.support import CASES, EXAMPLES
from tests.workarounds.support import Calling

SWAP = """import torch

def apply(program):
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.{}.default):
        node.target = torch.ops.aten.{}.default
    return program
"""
KEEPS_WHOLE = """from torch_mlir.fx import export_and_import as stock
from legal import OPS

def export_and_import(f, *args, **kwargs):
    return stock(f, *args, backend_legal_ops=OPS, **kwargs)
"""
TANH = torch.nn.Tanh(), (torch.linspace(-2, 2, 6),)


def script(text, name="workarounds.py"):
    Path(name).write_text(text)
    return name


def test_the_script_of_fix_gets_the_model_through_with_its_lines():
    source = EXAMPLES / "message_passing.py"
    fixed = mlirinspect.fix(source, run_model=False)
    shutil.copy(fixed.path / "workarounds.py", "kept.py")
    run = mlirinspect.check(source, workarounds="kept.py")
    assert run.status == "lowered"
    assert any(each.generated for each in run.check.tried_on)
    assert "--workarounds kept.py" in run.manifest.command
    assert "kept.py" in run.notes[-1]
    lines = [{each.line for each in made.origins} for made in (run, fixed)]
    assert lines[0] == lines[1]

    half = Calling(torch.acos), (torch.zeros(3, dtype=torch.float16),)
    with pytest.raises(InputError, match=r"cannot vouch for aten\.acos"):
        mlirinspect.lower(*half, workarounds="kept.py", output="refused")
    assert not Path("refused").exists()


def test_a_wrong_script_is_held_to_the_original_model_also_later():
    wrong = script(SWAP.format("tanh", "sigmoid"))
    checked = mlirinspect.check(*TANH, workarounds=wrong)
    assert checked.failure.kind == "mismatch"
    assert any("workarounds of workarounds.py" in each for each in checked.check.notes)

    lowered = mlirinspect.lower(torch.export.export(*TANH), workarounds=wrong)
    assert lowered.status == "lowered"
    later = mlirinspect.check(lowered, inputs={"input": np.ones(6, "float32")}, diagnose=False)
    assert later.failure.kind == "mismatch"
    with pytest.raises(InputError, match="would lose its workarounds"):
        mlirinspect.lower(lowered, strict=True)


def test_the_legal_ops_that_a_script_passes_are_kept():
    script("OPS = ['aten.square']", "legal.py")
    square = Calling(torch.square), (torch.ones(2),)
    options = {"workarounds": script(KEEPS_WHOLE), "decomposition_table": "none"}
    run = mlirinspect.lower(*square, to="torch-backend", **options)
    assert run.manifest.options.backend_legal_ops == ("aten.square",)
    assert "torch.aten.square" in run.steps[-1].op_counts
    assert mlirinspect.lower(*square, to="torch", **options).status == "lowered"


def test_fix_is_offered_without_a_script_that_falls_short():
    shutil.copy(EXAMPLES / "message_passing.py", ".")
    idle = script("def apply(program): return program")
    run = mlirinspect.lower("message_passing.py", workarounds=idle, diagnose=False)
    assert fix_command(run, source_as_stored(run)) == ["fix", "message_passing.py"]
    with pytest.raises(InputError, match="takes no workarounds"):
        mlirinspect.fix("message_passing.py", workarounds=idle)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("x = 1", "has no workarounds to apply"),
        ("def apply(:", "SyntaxError"),
        ("def apply(program): pass", "returned a NoneType"),
        ("def apply(program):\n    raise SystemExit(3)", "workarounds.py:2: SystemExit"),
        ("def export_and_import(program): pass", "never calls"),
    ],
)
def test_a_broken_script_is_bad_input(text, said):
    with pytest.raises(InputError, match=said):
        mlirinspect.lower(*TANH, workarounds=script(text))


def test_a_script_must_exist_and_have_a_model():
    with pytest.raises(InputError, match=r"Did you mean 'workarounds\.py'"):
        mlirinspect.lower(*TANH, workarounds=script("") + "c")
    with pytest.raises(InputError, match="applies only to PyTorch models"):
        mlirinspect.lower(CASES / "tosa_roll.mlir", workarounds="workarounds.py")
