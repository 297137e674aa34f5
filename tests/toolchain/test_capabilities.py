"""The installed torch-mlir is judged by what it can do, whatever its version."""

from pathlib import Path

from tests.support import EXAMPLES, cli


def test_bindings_that_lack_a_name_are_called_too_old(tmp_path):
    Path("sitecustomize.py").write_text("from torch_mlir import ir\ndel ir.FusedLoc\n")
    done = cli("lower", EXAMPLES / "slice_negative.mlir", env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 3
    assert "too old: its Python bindings lack ir.FusedLoc" in " ".join(done.stderr.split())
    assert not list(Path().glob("reports/*"))
