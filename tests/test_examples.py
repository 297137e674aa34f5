"""Each example, run with the command that stands in it."""

import json
import re
import shlex
import shutil

import pytest

from tests.support import EXAMPLES, cli

FIRST_ORIGINS = {
    "mlp.py": [],
    "view_inferred.mlir": [],
    "scalar_to_tensor.mlir": [],
    # It decomposes into three kinds of op that TOSA lacks.
    "index_dynamic.mlir": ["torch.aten.index.Tensor"] * 3,
    "slice_negative.mlir": ["torch.aten.slice.Tensor"],
    "int8_matmul.mlir": ["torch.aten.mm"],
    "pixels.py": ["torch.aten.div.Scalar"],
    "graph_network.py": ["torch.aten.index_put", "torch.aten.asinh"],
    "two_blockers.py": ["torch.aten.roll", "torch.aten.neg"],
}


@pytest.mark.parametrize("name", FIRST_ORIGINS)
def test_example(name):
    shutil.copytree(EXAMPLES, "examples")
    command = re.search(r"mlirinspect ((?:record|lower|check) .*)", (EXAMPLES / name).read_text())[
        1
    ]
    verb, *words = shlex.split(command)
    printed = json.loads((done := cli(verb, "--json", *words)).stdout)
    [result] = printed.get("runs", [printed])
    assert [each["origins"][0]["op"] for each in result["blockers"]] == FIRST_ORIGINS[name]
    assert done.returncode == (1 if FIRST_ORIGINS[name] else 0)
    assert result["untried"] == []
    assert all(each["confirmed"] for each in result["blockers"])
    assert FIRST_ORIGINS[name] or result["steps"][-1]["stage"] == "llvm"
