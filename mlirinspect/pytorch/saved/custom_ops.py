"""Carries a script's own `torch.library` ops to a process that must not run that script again.

Each op is stored as its schema and its Python functions. The user's own functions are pickled by
value, with the globals that they name. Those of installed packages are imported again by name.
"""

import base64
import contextlib
import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

import cloudpickle
import msgspec
import torch
from torch._library.custom_ops import OPDEFS, CustomOpDef
from torch._library.simple_registry import singleton as fake_kernels

from mlirinspect.pytorch.saved.kernels import NOTED
from mlirinspect.wording import first_line

FILE = "custom_ops.json"
_KEYS = ("CPU", "Meta", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_OURS = __name__.partition(".")[0]


class _StoredOp(msgspec.Struct):
    code: str = ""
    """The op's definition is pickled, and stored in base64."""
    problem: str = ""
    """If the op could not be pickled, this says why."""


def pack_ops(program: Any) -> dict[str, str]:
    """Pack custom ops as extra files for `torch.export.save`. Ops of aten need none."""
    graphs = (each.graph for each in program.graph_module.modules() if hasattr(each, "graph"))
    targets = (node.target for graph in graphs for node in graph.nodes)
    used = {op.name() for op in targets if isinstance(op, torch._ops.OpOverload)}
    if not (used := {name for name in used if not name.startswith(("aten::", "prims::"))}):
        return {}
    # One kernel may call another op, which the graph does not show.
    functions = {name: [*each.values()] for name, each in NOTED.items()}
    functions |= {name: [each._init_fn] for name, each in OPDEFS.items()}
    wanted = (name for name, each in functions.items() if name in used or any(map(_is_users, each)))
    with _users_modules_by_value():
        stored = {name: _pack(name, NOTED.get(name, {})) for name in wanted}
    return {FILE: msgspec.json.encode(stored).decode()}


def restore_ops(packed: bytes) -> dict[str, str]:
    """Register the ops that this process lacks. Returns why, for each that it cannot."""
    problems = {}
    for name, stored in msgspec.json.decode(packed, type=dict[str, _StoredOp]).items():
        try:
            if stored.problem:
                problems[name] = stored.problem
            elif not _exists(name):
                _register(name, **pickle.loads(base64.b64decode(stored.code)))
        except Exception as error:
            problems[name] = first_line(error)
    return problems


def _pack(name: str, kernels: Mapping[str, Callable[..., Any]]) -> _StoredOp:
    try:
        schema = attrgetter(_path_of(name))(torch.ops)._schema
        definition: dict[str, Any] = {"schema": "(" + str(schema).partition("(")[2]}
        if made := OPDEFS.get(name):
            definition |= {"body": made._init_fn, "fake": made._abstract_fn}
            on_cpu = made._backend_fns.get("cpu")
            definition["kernels"] = {"CPU": on_cpu} if on_cpu else {}
        else:
            fake = fake_kernels.find(name).fake_impl.kernel
            keys = (key for key in _KEYS if key in kernels and not (fake and key == "Meta"))
            definition |= {"fake": fake and fake.func, "kernels": {k: kernels[k] for k in keys}}
        _Pickler(stream := io.BytesIO()).dump(definition)
    except Exception as error:
        return _StoredOp(problem=first_line(error))
    return _StoredOp(base64.b64encode(stream.getvalue()).decode())


def _register(name: str, schema: str, kernels: Any, fake: Any, body: Any = None) -> None:
    if _exists(name):
        return  # Unpickling has imported the package that registers it.
    if body:
        arguments = torch._C.parse_schema(f"op{schema}").arguments
        written = [each.name for each in arguments if each.alias_info and each.alias_info.is_write]
        made = torch.library.custom_op(name, body, mutates_args=written, schema=schema)
        for kernel in kernels.values():
            made.register_kernel("cpu", kernel)
    else:
        torch.library.define(name, schema)
        for key, kernel in kernels.items():
            torch.library.impl(name, key, kernel)
        NOTED[name] = kernels
    if fake:
        torch.library.register_fake(name, fake)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A function looks up the ops that it names when it calls them, so any order will do."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CustomOpDef):
            return _op_at, (_path_of(value._qualname),)
        if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return _op_at, (str(value),)
        if isinstance(value, torch._ops._OpNamespace):
            return getattr, (torch.ops, value.name)
        if value is torch.ops:
            return getattr, (torch, "ops")
        if isinstance(value, torch.library.Library):
            return type(None), ()
        return super().reducer_override(value)


def _op_at(path: str) -> Callable[..., Any]:
    """Stored programs name this function, so it must stay where it is."""
    return lambda *args, **kwargs: attrgetter(path)(torch.ops)(*args, **kwargs)


def _path_of(name: str) -> str:
    return name.replace("::", ".") + ".default" * ("." not in name)


def _exists(name: str) -> bool:
    with contextlib.suppress(AttributeError):
        return bool(attrgetter(_path_of(name))(torch.ops))
    return False


def _is_users(function: Any) -> bool:
    module = getattr(function, "__module__", None)
    return module == "__main__" or bool(module and _users_modules([module]))


def _users_modules(names: Collection[str]) -> list[Any]:
    """Return those of these loaded modules that a later process may be unable to import."""
    found = []
    for name in names:
        fields = getattr(sys.modules.get(name), "__dict__", {})
        file = fields.get("__file__") or ""
        is_installed = file.startswith(_INSTALLED) or name.partition(".")[0] == _OURS
        if fields.get("__name__") == name and Path(file).is_absolute() and not is_installed:
            found += [sys.modules[name]] * file.endswith(".py")
    return found


@contextlib.contextmanager
def _users_modules_by_value() -> Iterator[None]:
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        for module in _users_modules(list(sys.modules)):
            if module.__name__ not in registered:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield
