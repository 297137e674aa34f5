"""The rule of thumb for IR that does not say which of its constants are weights.

A weight is a tensor constant whose elements differ, unless they are at most 64 booleans or
integers wider than a byte. Those are masks, indices and shapes, without which IR cannot be read.
"""

import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mlirinspect.ir.model import Module, Op
from mlirinspect.ir.tensors import TensorType, tensor_type

_MOST_INDICES = 64
_INDEX_TYPE = re.compile(r"i1|index|[su]?i(?:16|32|64)")
# Also as JSON escapes it, and cut off at the end of a long message.
_LITERAL = re.compile(
    r"""dense(?: <(?P<data> \[[-+\w.,()\[\]\ ]* | \\?"0x[0-9A-Fa-f]*(?:\\?"(?=>))? )>?
               | _resource<(?P<resource>"[^"]+"|[^>"]+)> )
        (?P<typed>\ :\ (?P<type>\w+<(?:[^<>"]|<[^<>]*>)*>))?""",
    re.VERBOSE,
)
_GLOBAL_TYPE = re.compile(r"(memref<[^ ]*>) = $")
ALIGNMENT_DIGITS = len("0x00000000")


def elide_weights(text: str) -> str:
    """Put a short hash in the place of each weight, so that a diff still sees one change."""

    def elide(literal: re.Match[str]) -> str:
        if not (literal["data"] and _is_weight(literal)):
            return literal[0]
        name = hashlib.sha256(literal["data"].encode()).hexdigest()[:6]
        return f"dense_resource<elided_{name}>{literal['typed'] or ''}"

    return _LITERAL.sub(elide, text)


def holds_weights(op: Op) -> bool:
    """Tell whether the op has a weight, with its data or without."""
    return any(map(_is_weight, _LITERAL.finditer(f"{op.properties} {op.attributes}")))


def with_ones(module: Module) -> Module:
    """Make each weight a splat. Indices that are resources are written out, to be read."""

    def stand_in(literal: re.Match[str]) -> str | None:
        if _is_weight(literal):
            return splat_of_ones(literal["type"])
        data = module.resources.get(literal["resource"])
        return f'dense<"0x{data[ALIGNMENT_DIGITS:]}">' if data else None

    return _edit_literals(module, stand_in)


def with_noise(module: Module, noise: Callable[[TensorType], bytes]) -> Module:
    """Give each weight other values. A resource stays one, since passes treat those otherwise."""
    resources = dict(module.resources)

    def stand_in(literal: re.Match[str]) -> str | None:
        tensor, name = tensor_type(literal["type"]), literal["resource"]
        if not _is_weight(literal) or (name and name not in resources):
            return None
        if not tensor:
            return splat_of_ones(literal["type"])
        if not name:
            return f'dense<"0x{noise(tensor).hex()}">'
        resources[name] = resources[name][:ALIGNMENT_DIGITS] + noise(tensor).hex()
        return f"dense_resource<{name}>"

    return replace(_edit_literals(module, stand_in), resources=resources)


def splat_of_ones(type_: str) -> str:
    if "complex<" in type_:
        return "dense<(1.0,0.0)>"
    return "dense<1.0>" if re.search(r"[x<]b?f\d", type_) else "dense<1>"


def _edit_literals(module: Module, edit: Callable[[re.Match[str]], str | None]) -> Module:
    def edit_literal(literal: re.Match[str]) -> str:
        new = literal["typed"] and edit(literal)
        return f"{new}{literal['typed']}" if new else literal[0]

    edit_text = partial(_LITERAL.sub, edit_literal)

    def edit_op(op: Op) -> list[Op]:
        return [
            replace(op, properties=edit_text(op.properties), attributes=edit_text(op.attributes))
        ]

    aliases = {name: edit_text(value) for name, value in module.aliases.items()}
    return replace(module.rewrite(edit_op), aliases=aliases)


def _is_weight(literal: re.Match[str]) -> bool:
    before = _GLOBAL_TYPE.search(literal.string, max(literal.start() - 200, 0), literal.start())
    type_ = literal["type"] or (before[1] if before else "")
    if tensor := tensor_type(type_):
        elements = math.prod(size or 0 for size in tensor.shape)
        return elements > (_MOST_INDICES if _INDEX_TYPE.fullmatch(tensor.element) else 1)
    # A vector is an operand of one instruction, and LLVM IR cannot be made without its values.
    return not type_.startswith("vector<")
