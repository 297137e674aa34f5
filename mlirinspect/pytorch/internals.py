"""The private names of torch that mlirinspect needs. A new release may move or change any of them.

All else imports them from here, except `saved/custom_ops.py`, which copies torch's registry of ops.
Whatever `workarounds.py` copies uses none of them. `tests/test_private_names.py` keeps it so.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch._decomp import decomposition_table as registered_decompositions
from torch._dispatch.python import enable_python_dispatcher
from torch._higher_order_ops.wrap import WrapWithAutocast, WrapWithSetGradEnabled
from torch._library.custom_ops import OPDEFS
from torch._ops import OpOverload, OpOverloadPacket
from torch._subclasses import fake_tensor
from torch.export import dynamic_shapes
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

__all__ = [
    "OpOverload",
    "OpOverloadPacket",
    "TorchDispatchMode",
    "WrapWithAutocast",
    "WrapWithSetGradEnabled",
    "enable_python_dispatcher",
    "fake_tensor",
    "pytree",
    "registered_decompositions",
]

STACK_FILTER = "_filter_traceback_frames"
"""This method of FX's tracer chooses the frames that a node keeps."""
FAKE_FROM_REAL = "_infer_fake_from_real_tensor"
"""This function of `fake_tensor` gives a draft export the result of an op without a fake kernel."""

assume = torch._check
"""This tells the tracer that a condition on symbolic sizes holds."""
quantised_tensor = torch._make_per_tensor_quantized_tensor
inputs_by_name = dynamic_shapes._combine_args
map_inputs_and_shapes = dynamic_shapes._tree_map_with_path


def schema_of(op: Any) -> Any:
    return op._schema


def overload_name(op: Any) -> str:
    return str(op._overloadname)


@cache
def unchanged_arguments(op: Any) -> list[int]:
    """List the places of those that the op never writes to.

    Unlike the schema, this knows that batch norms write to their running statistics.
    """
    info = torch._C._SchemaInfo(op._schema)
    return [n for n, each in enumerate(op._schema.arguments) if not info.is_mutable(each.name)]


def cpu_function_of(op: Any) -> Callable[..., Any] | None:
    """Find the Python function of an op that was made with `torch.library.custom_op`."""
    functions = definition._backend_fns if (definition := OPDEFS.get(op.name())) else {}
    function: Callable[..., Any] | None = functions.get("cpu", functions.get(None))
    return function


def has_symbolic_layout(tensor: torch.Tensor) -> bool:
    return bool(tensor._has_symbolic_sizes_strides)


def times_changed(tensor: torch.Tensor) -> int:
    """Count the writes to a tensor and to its views."""
    return int(tensor._version)


def storage_identity(tensor: torch.Tensor) -> int:
    """Unlike the address of its data, this tells storages apart even if they hold none."""
    return int(tensor.untyped_storage()._cdata)


def buffer_slots(module: torch.nn.Module) -> dict[str, Any]:
    """Give the very dictionary that holds a module's own buffers, those that are None included."""
    slots: dict[str, Any] = module._buffers
    return slots


def set_fields(program: Any, **fields: Any) -> None:
    """Replace fields of an exported program, such as `state_dict`, without any of its checks."""
    for name, value in fields.items():
        assert hasattr(program, f"_{name}"), name
        setattr(program, f"_{name}", value)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Compute with real tensors in the middle of a trace."""
    with torch._C.DisableTorchFunction(), disable_proxy_modes_tracing(), _disable_current_modes():
        yield


def serializer() -> ModuleType:
    """Import the module behind `torch.export.load`, which takes too long to do for every run."""
    from torch._export.serde import serialize

    module: ModuleType = serialize
    return module
