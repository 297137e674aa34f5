"""The parameters of aten ops. As a program it prints them, which keeps torch out of ours."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from mlirinspect.process import Limits, run_program


def look_up_schemas(operators: Iterable[str]) -> dict[str, Any]:
    """Empty if torch cannot be imported."""
    if "torch" in sys.modules:
        return schemas_of(operators)
    command = [sys.executable, "-P", "-m", __name__, *operators]
    finished = run_program(command, Limits(seconds=300))
    return dict(json.loads(finished.stdout)) if finished.ending.status == 0 else {}


def schemas_of(names: Iterable[str]) -> dict[str, Any]:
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
    return schemas


if __name__ == "__main__":
    print(json.dumps(schemas_of(sys.argv[1:])))
