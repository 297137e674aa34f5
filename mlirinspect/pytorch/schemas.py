"""The parameters of PyTorch's ops, found without importing torch wherever that is possible."""

import contextlib
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Limits
from mlirinspect.process.worker import Worker, WorkerDied

_DECLARATIONS = "packaged/ATen/native/native_functions.yaml"
_DECLARATION = re.compile(r"^- func: ([\w.]+)\((.*)\) ->", re.MULTILINE)
_COMMA = re.compile(r", (?![^\[(]*[\])])")


def look_up_schemas(operators: Iterable[str]) -> dict[str, Any]:
    """An op is left out if PyTorch lacks it, or if it takes torch and that cannot be imported."""
    if "torch" in sys.modules:
        return next(_schemas(operators))
    names = list(operators)
    if all(name in _declared() for name in names):
        return {name: list(_parameters(_declared()[name])) for name in names}
    with Worker() as worker, contextlib.suppress(WorkerDied, MlirInspectError, OSError):
        return dict(next(worker.call(f"{__name__}:_schemas", names, limits=Limits(300))))
    return {}


@cache
def _declared() -> dict[str, str]:
    """torch ships the declarations of its native ops, and reading them saves a 4 s import."""
    spec = importlib.util.find_spec("torchgen")
    with contextlib.suppress(OSError):
        if spec and spec.origin:
            text = (Path(spec.origin).parent / _DECLARATIONS).read_text("utf-8")
            return {f"aten.{name}": parameters for name, parameters in _DECLARATION.findall(text)}
    return {}


def _parameters(declared: str) -> Iterator[dict[str, Any]]:
    is_keyword = False
    for each in filter(None, _COMMA.split(declared)):
        if each == "*":
            is_keyword = True
        else:
            type_, _, name = each.partition("=")[0].rpartition(" ")
            yield {"name": name, "type": type_, "keyword": is_keyword}


def _schemas(names: Iterable[str]) -> Iterator[dict[str, Any]]:
    import torch

    from mlirinspect.pytorch.internals import schema_of

    schemas = {}
    for name in names:
        namespace, op, *overload = name.split(".")
        packet = getattr(getattr(torch.ops, namespace), op, None)
        if found := getattr(packet, overload[0] if overload else "default", None):
            schemas[name] = [
                {"name": each.name, "type": str(each.real_type), "keyword": each.kwarg_only}
                for each in schema_of(found).arguments
            ]
    yield schemas
