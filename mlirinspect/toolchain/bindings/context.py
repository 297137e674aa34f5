"""An MLIR context that knows every dialect and pass of torch-mlir. Loads the compiler."""

import contextlib
from functools import cache

from torch_mlir import ir
from torch_mlir._mlir_libs import _torchMlir
from torch_mlir.passmanager import PassManager

from mlirinspect.toolchain.bindings.capabilities import require_recent_bindings


@cache
def context() -> ir.Context:
    require_recent_bindings()
    created = ir.Context()
    _torchMlir.register_dialect(created)
    # tm_tensor, torch_c and chlo have no binding: only a pass that depends on them loads them.
    loaders = "convert-torch-to-tmtensor"
    # A build of torch-mlir may have been made without StableHLO.
    with contextlib.suppress(ImportError):
        from torch_mlir._mlir_libs import _stablehlo

        _stablehlo.register_stablehlo_passes()
        _stablehlo.register_dialect(created)
        loaders += ",convert-torch-to-stablehlo"
    loader = PassManager.parse(f"builtin.module(func.func({loaders}))", created)
    loader.run(ir.Module.parse("func.func @f() { return }", created).operation)
    return created
