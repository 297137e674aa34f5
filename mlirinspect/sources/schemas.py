"""Prints the parameters of aten ops as JSON. It runs as a program, to keep torch out of ours."""

import json
import sys


def main() -> None:
    import torch

    schemas = {}
    for name in sys.argv[1:]:
        namespace, op, *overload = name.split(".")
        packet = getattr(getattr(torch.ops, namespace), op, None)
        if found := getattr(packet, overload[0] if overload else "default", None):
            schemas[name] = [
                {"name": each.name, "type": str(each.real_type), "keyword": each.kwarg_only}
                for each in found._schema.arguments
            ]
    print(json.dumps(schemas))


if __name__ == "__main__":
    main()
