"""The installed torch-mlir is judged by what it can do, whatever its version."""

import pytest
from torch_mlir import ir

from mlirinspect import SetupError
from mlirinspect.toolchain.bindings.capabilities import require_recent_bindings


def test_bindings_that_lack_a_name_are_too_old(monkeypatch):
    require_recent_bindings()
    monkeypatch.delattr(ir, "FusedLoc")
    with pytest.raises(SetupError, match=r"too old: its Python bindings lack ir\.FusedLoc\n"):
        require_recent_bindings()
