"""The base of the modes, which hands a subclass each call of an op."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import torch

from mlirinspect.pytorch.internals import OpOverload, TorchDispatchMode, cpu_function_of, schema_of


class OpMode(TorchDispatchMode):  # type: ignore[misc]
    """A subclass gets each call of an op. That includes those inside a `cond` or a custom op."""

    supports_higher_order_operators = True

    def call(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Without this, Dynamo gives up on `torch.cond` for good, and later exports fail."""
        return True

    def __torch_dispatch__(
        self, op: Any, _: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if isinstance(op, OpOverload):
            if kernel := _python_kernel(op):
                op = _OpenedOp(op, self._within(kernel))
            return self.call(op, args, kwargs or {})
        branches = (self._within(each) if _is_branch(each) else each for each in args)
        return op(*branches, **(kwargs or {}))

    def _within(self, branch: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return branch(*args, **kwargs)

        return call


@dataclass(frozen=True)
class _OpenedOp:
    """A mode sees this custom op as a whole, and then each op that its function calls."""

    op: Any
    kernel: Callable[..., Any] = field(compare=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.kernel(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.op, name)


def _python_kernel(op: Any) -> Any:
    """Return the function behind an op that was made with `torch.library.custom_op`."""
    return None if op.namespace in ("aten", "prims") else cpu_function_of(op)


def _is_branch(value: object) -> bool:
    return isinstance(value, torch.fx.GraphModule | FunctionType)


def arguments_of(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip((each.name for each in schema_of(op).arguments), args, strict=False)) | kwargs
