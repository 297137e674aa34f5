"""The parts that ops play in a program, as far as their names and forms tell.

Nothing here says whether an op lowers. A dialect that follows none of these conventions
still reduces, only with more of its ops counted as work.
"""

import re
from functools import cache

from mlirinspect.ir.lexer import SYMBOL, entries
from mlirinspect.ir.model import Op
from mlirinspect.ir.tensors import is_tensor

_CONSTANT = re.compile(r"\.(const(ant|_shape)?(\.\w+)?|literal|poison)$|^llvm\.mlir\.(undef|zero)")
_PREPARES_OPERAND = re.compile(
    r"^torch_c\.from_|^tensor\.empty$|conversion_cast$|^torch\.symbolic_int"
)
_UNWRAPS_RESULT = re.compile(r"^torch_c\.to_|^torch\.bind_symbolic_shape$")
_PARAMETER_TYPES = ("!torch.", "!tosa.shape", "!shape.")
_PLAIN_SCALARS = ("!torch.int", "!torch.float", "!torch.bool")
_SYMBOL = re.compile(SYMBOL)


@cache
def is_constant(name: str) -> bool:
    return bool(_CONSTANT.search(name))


@cache
def prepares_operand(name: str) -> bool:
    """An op that only prepares an operand goes wherever its user goes."""
    return is_constant(name) or packs_list(name) or bool(_PREPARES_OPERAND.search(name))


@cache
def unwraps_result(name: str) -> bool:
    """An op that only unwraps a result goes wherever its producer goes."""
    return unpacks_list(name) or bool(_UNWRAPS_RESULT.search(name))


def packs_list(name: str) -> bool:
    return name.endswith(("ListConstruct", "TupleConstruct"))


def unpacks_list(name: str) -> bool:
    return name.endswith(("ListUnpack", "TupleUnpack"))


def is_container(name: str) -> bool:
    """A function or module holds the ops of many lines of Python, and stands for none."""
    return name.endswith((".func", ".module"))


def is_glue(name: str) -> bool:
    return prepares_operand(name) or unwraps_result(name)


def is_parameter(type_: str) -> bool:
    """A parameter is a scalar, list or shape. Most healthy ops fail if it is an argument."""
    return type_.startswith(_PARAMETER_TYPES) and not is_tensor(type_)


def fits_signature(type_: str) -> bool:
    """Tell whether a function can take or return this type without failing for that alone."""
    return type_ in _PLAIN_SCALARS or not is_parameter(type_)


def is_function(op: Op) -> bool:
    return bool(op.regions) and "function_type = " in op.properties + op.attributes


def attribute(op: Op, name: str) -> str | None:
    """Look up a property or an attribute, since older toolchains print both alike."""
    if name not in op.properties and name not in op.attributes:
        return None
    return (entries(op.attributes) | entries(op.properties)).get(name)


def title(op: Op) -> str:
    """Name the op, and for a `torch.operator` the operator inside it too."""
    return f"{op.name} {attribute(op, 'name')}" if op.name == "torch.operator" else op.name


def symbol_name(op: Op) -> str | None:
    name = attribute(op, "sym_name")
    return name and name.strip('"')


def symbols_used(op: Op) -> set[str]:
    """Collect the symbols that the op, or any op inside it, refers to."""
    texts = (text for each in op.walk() for text in (each.properties, each.attributes))
    return {name.strip('"') for text in texts if "@" in text for name in _SYMBOL.findall(text)}


def constant_value(op: Op) -> str | None:
    """Read the value of a scalar constant, as text without its type."""
    value = attribute(op, "value") if is_constant(op.name) else None
    return value and value.rsplit(" : ", 1)[0]
