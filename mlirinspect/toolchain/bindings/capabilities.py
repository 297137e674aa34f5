"""Tells whether the installed torch-mlir has the bindings that we call.

Its version does not tell: a developer's own build is 0.0.1, however new it is. For the same
reason the package has no lower bound on torch-mlir, with which pip would replace that build.
"""

import pkgutil

from mlirinspect.errors import SetupError
from mlirinspect.toolchain.opt.program import torch_mlir_folder, torch_mlir_version
from mlirinspect.wording import joined

_KNOWN_TO_WORK = "20261001"
# The newest of the names that every lowering needs.
_NEEDED = (
    "ir:CallSiteLoc",
    "ir:Context.emit_error_diagnostics",
    "ir:DenseResourceElementsAttr.get_from_buffer",
    "ir:FileLineColLoc",
    "ir:FusedLoc",
    "ir:Module.parseFile",
    "ir:NameLoc",
    "ir:Operation.walk",
)


def require_recent_bindings() -> None:
    """Load the compiler, and refuse it if its bindings are too old."""
    if lacking := [name.replace(":", ".") for name in _NEEDED if not _has(name)]:
        raise SetupError(
            f"the torch-mlir in {torch_mlir_folder()} ({torch_mlir_version()}) is too old: "
            f"its Python bindings lack {joined(lacking)}",
            f"Build a newer one, or run: pip install 'torch-mlir>={_KNOWN_TO_WORK}'. "
            "Beside a newer one, --opt runs the old build's torch-mlir-opt.",
        )


def _has(name: str) -> bool:
    try:
        pkgutil.resolve_name(f"torch_mlir.{name}")
    except (ImportError, AttributeError):
        return False
    return True
