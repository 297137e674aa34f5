"""Runs and progress in the cells of a real kernel."""

import re
import sys

import pytest
from jupyter_client import KernelManager

from tests.support import EXAMPLES

CELL = """
import mlirinspect, torch
from torch_mlir import fx

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.cumprod(x, 0)  # <b>

with mlirinspect.recording() as recording:
    fx.export_and_import(Model(), torch.ones(3), output_type="tosa")
"""


@pytest.fixture
def execute(tmp_path):
    """Gives a cell's outputs, by their kind. The kernel speaks over files, not ports."""
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=300)

    def outputs_of(code):
        messages = []
        client.execute_interactive(code, output_hook=messages.append, timeout=600)
        shown = (each for each in messages if each["msg_type"] not in ("status", "execute_input"))
        return [each["content"] for each in shown]

    yield outputs_of
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_run_displays_as_its_verdict_and_progress_leaves_the_cell_clean(execute):
    *_, error = execute(CELL)
    assert error["ename"] == "TorchMlirCompilerError"
    assert "mlirinspect: failed: Model fails in convert-torch-to-tosa" in "".join(
        error["traceback"]
    )

    [shown] = execute("recording.runs[0]")
    assert "return torch.cumprod(x, 0)  # <b>" in shown["data"]["text/plain"]
    assert "# &lt;b&gt;" in shown["data"]["text/html"] and "<b>" not in shown["data"]["text/html"]

    [shown] = execute(f"mlirinspect.lower({str(EXAMPLES / 'mlp.py')!r}, to='tosa')")
    assert "lowered: mlp lowers to tosa" in shown["data"]["text/plain"]

    outputs = execute(f"!{sys.executable} -m mlirinspect lower {EXAMPLES / 'view_inferred.mlir'}")
    printed = re.sub(r"\x1b\[[\d;]*m|\r\n", "", "".join(each["text"] for each in outputs))
    assert "lowers to llvm" in printed and not re.search(r"[\x1b\r]", printed)
