"""The base of the modes, which hands a subclass each call of an op."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class OpMode(TorchDispatchMode):  # type: ignore[misc]
    """A subclass gets each call of an op. That includes those inside the branches of a `cond`."""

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
        if isinstance(op, torch._ops.OpOverload):
            return self.call(op, args, kwargs or {})
        branches = (self._within(each) if _is_branch(each) else each for each in args)
        return op(*branches, **(kwargs or {}))

    def _within(self, branch: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return branch(*args, **kwargs)

        return call


def _is_branch(value: object) -> bool:
    return isinstance(value, torch.fx.GraphModule | FunctionType)


def arguments_of(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
