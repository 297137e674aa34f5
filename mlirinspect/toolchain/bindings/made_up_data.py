"""Gives data to resources that have none, for a compiler that insists on it. Runs in a worker."""

import math
import random
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from torch_mlir import ir

from mlirinspect.toolchain.bindings.modules import save_bytecode, walk
from mlirinspect.toolchain.bindings.tasks import load

_MOST_BYTES = 2 << 30
_PERIOD = 1021
_RESOURCE = re.compile(r'dense_resource<"?([^\s">]+)')


def save_with_data(text: str, names: Collection[str], file: Path) -> Iterator[bool]:
    """Each named resource gets data of its own. Yield False if there would be too much of it."""
    module, uses = load(text), []
    for op in walk(module):
        for key in op.attributes if op.name.endswith(("literal", "constant", "const")) else ():
            found = _RESOURCE.match(str(op.attributes[key])) if key.startswith("value") else None
            if found and found[1] in names:
                uses.append((op, key, found[1], op.attributes[key].type))
    # The printer gives one name to all that it elides.
    constants = dict.fromkeys((name, type_) for *_, name, type_ in uses)
    sizes = (math.prod(each.shape) * _bytes_of(each.element_type) for _, each in constants)
    if {name for name, _ in constants} != set(names) or sum(sizes) > _MOST_BYTES:
        yield False
        return
    filled = {
        (name, type_): ir.DenseResourceElementsAttr.get_from_buffer(
            _data_for(type_, name), "made_up", type_, alignment=8, context=module.context
        )
        for name, type_ in constants
    }
    for op, key, name, type_ in uses:
        op.attributes[key] = filled[name, type_]
    save_bytecode(module, file)
    yield True


def _data_for(tensor: ir.RankedTensorType, seed: str) -> bytes:
    """An integer is 0 or 1, so it can be an index. These bytes are a small float of any width."""
    chance, size = random.Random(seed), _bytes_of(tensor.element_type)
    if isinstance(tensor.element_type, ir.IntegerType):
        period = b"".join(chance.randrange(2).to_bytes(size, "little") for _ in range(_PERIOD))
    else:
        period = bytes(chance.choices(range(0x38, 0x40), k=_PERIOD * size))
    whole, rest = divmod(math.prod(tensor.shape), _PERIOD)
    return period * whole + period[: rest * size]


def _bytes_of(element: ir.Type) -> int:
    if isinstance(element, ir.ComplexType):
        return 2 * _bytes_of(element.element_type)
    return math.ceil(int(getattr(element, "width", 64)) / 8)
