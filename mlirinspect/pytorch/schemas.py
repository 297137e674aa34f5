"""The parameters of aten ops. As a program it prints them, which keeps torch out of ours."""

import json
import sys
from collections.abc import Iterable
from typing import Any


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
