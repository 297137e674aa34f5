"""Writes a module in generic form. Modules that differ only in names come out the same."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from mlirinspect.ir.lexer import ALIAS, STRING
from mlirinspect.ir.model import Module, Op, Value
from mlirinspect.records.origin import label

RESOURCE = re.compile(rf"dense_resource<({STRING}|[^>]+)>")


def print_generic(module: Module, *, locations: bool = False, data: bool = True) -> str:
    """Print the module. Without `data`, its resources are named but have no blobs."""
    printer = _Printer(locations)
    printer.op(module.root)
    body = "\n".join(printer.lines) + "\n"
    text, names = number_resources(_aliases(module, body) + body)
    blobs = [
        f'{new}: "{module.resources[old]}"' for old, new in names.items() if old in module.resources
    ]
    if data and blobs:
        text += "{-#\ndialect_resources: { builtin: {\n" + ",\n".join(blobs) + "\n} }\n#-}\n"
    return text


def number_resources(text: str) -> tuple[str, dict[str, str]]:
    """Rename resources to count from 0. Return the text, and the new name of each old one."""
    names: dict[str, str] = defaultdict(lambda: f"weight{len(names)}")
    return RESOURCE.sub(lambda use: f"dense_resource<{names[use[1]]}>", text), names


def function_type(operands: Iterable[Value], results: Iterable[Value]) -> str:
    return f"({', '.join(v.type for v in operands)}) -> ({', '.join(v.type for v in results)})"


def _aliases(module: Module, body: str) -> str:
    """Define the aliases that the body needs, also through other aliases."""
    used: set[str] = set()
    pending = [body]
    while pending:
        for name in (module.aliases.keys() & ALIAS.findall(pending.pop())) - used:
            used.add(name)
            pending.append(module.aliases[name])
    in_order = module.aliases.items() if used else ()
    return "".join(f"{name} = {value}\n" for name, value in in_order if name in used)


class _Printer:
    def __init__(self, locations: bool) -> None:
        self._locations = locations
        self._numbers: dict[int, int] = defaultdict(count().__next__)
        self.lines: list[str] = []

    def op(self, op: Op) -> None:
        line = f"{self._names(op.results)} = " if op.results else ""
        line += f'"{op.name}"({self._names(op.operands)}){op.successors}'
        if op.properties:
            line += f" <{{{op.properties}}}>"
        for index, region in enumerate(op.regions):
            self.lines.append(line + (", {" if index else " ({"))
            for block in region:
                arguments = ", ".join(f"%{self._numbers[v.id]}: {v.type}" for v in block.arguments)
                self.lines.append(
                    f"{block.label}({arguments}):" if arguments else f"{block.label}:"
                )
                for child in block.ops:
                    self.op(child)
            line = "}"
        if op.regions:
            line += ")"
        if op.attributes:
            line += f" {{{op.attributes}}}"
        line += f" : {function_type(op.operands, op.results)}"
        if self._locations:
            labels = ", ".join(f'"{label(origin)}"' for origin in op.origins)
            line += f" loc(fused[{labels}])" if labels else " loc(unknown)"
        self.lines.append(line)

    def _names(self, values: Iterable[Value]) -> str:
        return ", ".join([f"%{self._numbers[value.id]}" for value in values])
