"""Reads the types of values from printed IR, without a compiler.

Custom syntax ends an op with its types: `: A`, `: (A) -> B` or `: A to B`, of which the last is the
result's. The few ops that print only an operand's type have a rule here. A type that the text does
not state is the empty string.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from mlirinspect.ir.lexer import STRING, closing, split_list

_OPENING = re.compile(rf"{STRING}|[<(\[{{]")
_TYPE = r"!?[a-zA-Z][\w.]*(?:<_*>)?"
_TYPES = rf"(\(_*\)|{_TYPE}(?:, {_TYPE})*)"
_RESULTS = tuple(re.compile(rf".* {before}{_TYPES}") for before in ("-> ", ": .* (?:in)?to ", ": "))
_LLVM_TYPE = re.compile(r"\b(?:ptr|i\d+|half|bfloat|float|double)\b|[<\[{]_*[>\]}]")
_SHAPED = re.compile(r"(\w+<(?:[\d?*\[\]]+x)*)(.*)>")


def _element(type_: str) -> str:
    shaped = _SHAPED.fullmatch(type_)
    return split_list(shaped[2])[0] if shaped else ""


def _compared(type_: str) -> str:
    shaped = _SHAPED.fullmatch(type_)
    return f"{shaped[1]}i1>" if shaped and not type_.startswith("complex") else "i1"


_FROM_OPERAND: dict[str, Callable[[str], str]] = {
    r"(memref|affine)\.load|tensor\.extract|complex\.(re|im|abs|angle)": _element,
    r"arith\.cmp[if]|llvm\.[if]cmp|complex\.n?eq": _compared,
    r"(memref|tensor)\.(dim|rank)|affine\.(apply|min|max)": lambda _: "index",
    r"llvm\.extract(value|element)|llvm\.shufflevector|shape\.\w+": lambda _: "",
    r"arith\.constant": lambda type_: type_ or "i1",
}


@lru_cache(maxsize=1 << 14)
def result_types(op: str, text: str, count: int) -> tuple[str, ...]:
    """Read the types of an op's `count` results from its MLIR, without its regions' bodies."""
    if op.startswith("torch.constant."):
        return (op.replace("torch.constant", "!torch").replace("device", "Device"),)
    outline = _outline(text)
    found = next(filter(None, (each.match(outline) for each in _RESULTS)), None)
    if found and found.re is _RESULTS[0]:
        return _exactly(count, _listed(text[found.start(1) : found.end(1)])[:count])
    if (start := outline.find(" outs(")) >= 0:
        outputs = text[start + 6 : closing(text, start + 5)]
        return _exactly(count, split_list(outputs.partition(" : ")[2]))
    types = _listed(text[found.start(1) : found.end(1)])[-count:] if found else [""]
    rule = next((rule for ops, rule in _FROM_OPERAND.items() if re.fullmatch(ops, op)), str)
    return _exactly(count, list(map(rule, types)))


@lru_cache(maxsize=1 << 14)
def instruction_type(opcode: str, text: str) -> str:
    """Read the type of the result of an instruction of LLVM IR."""
    outline = _outline(text)
    types = [text[slice(*each.span())] for each in _LLVM_TYPE.finditer(outline)]
    if not types or opcode.startswith(("extract", "shuffle", "cmpxchg")):
        return ""
    if opcode in ("icmp", "fcmp"):
        return re.sub(r"\w+(?=>?$)", "i1", types[0])
    if opcode in ("alloca", "getelementptr"):
        return "" if any(each.startswith("<") for each in types[1:]) else "ptr"
    return types[-1] if opcode in ("select", "atomicrmw") or " to " in outline else types[0]


def argument_type(line: str, name: str) -> str:
    """Read the type of a function's or block's argument from the line that defines it."""
    start = line.find(f"{name}: ")
    text = line[start + len(name) + 2 :] if start >= 0 else ""
    found = re.match(_TYPE, _outline(text[:1000]))
    return text[: found.end()] if found else ""


def _outline(text: str) -> str:
    """Blank out what is inside brackets and strings, and keep every column where it is."""
    pieces, position = [], 0
    while found := _OPENING.search(text, position):
        start = found.start()
        end = found.end() - 1 if found[0].startswith('"') else closing(text, start)
        pieces += [text[position : start + 1], "_" * (end - start - 1), text[end : end + 1]]
        position = end + 1
    return "".join(pieces) + text[position:]


def _listed(types: str) -> list[str]:
    return split_list(types[1:-1] if types.startswith("(") else types)


def _exactly(count: int, types: list[str]) -> tuple[str, ...]:
    return tuple(types) if len(types) == count else ("",) * count
