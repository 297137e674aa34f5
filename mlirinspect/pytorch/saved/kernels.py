"""Notes the Python kernels of custom ops, since PyTorch's dispatcher cannot be asked for them.

Importing this file does not load torch.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

NOTED: dict[str, dict[str, Callable[..., Any]]] = {}
"""The kernels are kept by the op's name, as in `shop::clip`, and by dispatch key."""


def note(self: Any, op_name: Any, fn: Any, dispatch_key: str = "", **_: Any) -> None:
    """Take the arguments of a call of `torch.library.Library.impl` that has succeeded."""
    if self.ns != "aten":
        name = self._resolve_op_name(op_name, "impl").rpartition("::")[2]
        key = dispatch_key or self.dispatch_key or "CompositeImplicitAutograd"
        NOTED.setdefault(f"{self.ns}::{name}", {})[key] = fn


@contextlib.contextmanager
def noting_kernels() -> Iterator[None]:
    from torch.library import Library

    from mlirinspect.pytorch.nodes import replaced

    def impl(*args: Any, **kwargs: Any) -> None:
        stock(*args, **kwargs)
        note(*args, **kwargs)

    stock = Library.impl
    with replaced(Library, "impl", impl):
        yield
