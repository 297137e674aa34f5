"""The parameters of aten ops, looked up in a worker unless torch is loaded already."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from mlirinspect.errors import MlirInspectError
from mlirinspect.process import Limits
from mlirinspect.process.worker import Worker, WorkerDied


def look_up_schemas(operators: Iterable[str]) -> dict[str, Any]:
    """Empty if torch cannot be imported."""
    if "torch" in sys.modules:
        return next(_schemas(operators))
    with Worker() as worker, contextlib.suppress(WorkerDied, MlirInspectError, OSError):
        return dict(next(worker.call(f"{__name__}:_schemas", list(operators), limits=Limits(300))))
    return {}


def _schemas(names: Iterable[str]) -> Iterator[dict[str, Any]]:
    import torch

    schemas = {}
    for name in names:
        namespace, op, *overload = name.split(".")
        packet = getattr(getattr(torch.ops, namespace), op, None)
        if found := getattr(packet, overload[0] if overload else "default", None):
            schemas[name] = [
                {"name": each.name, "type": str(each.real_type), "keyword": each.kwarg_only}
                for each in found._schema.arguments
            ]
    yield schemas
