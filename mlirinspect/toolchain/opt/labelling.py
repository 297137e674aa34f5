"""Labels the ops of generic IR text as origins, for a compiler whose dialects we do not know."""

import re

from mlirinspect.ir.lexer import METADATA, NAME, STRING
from mlirinspect.ir.text import LOCATION_ALIAS, quote, split_locations, unquote
from mlirinspect.records.origin import label, public_path
from mlirinspect.toolchain.base import LabelledOp, LocationPart
from mlirinspect.toolchain.opt.transcript import STDIN

_OP = re.compile(rf" *(?:%[^=]+= )?({STRING})\(")
_OPERATOR = re.compile(rf"\bname = ({STRING})")
_PART = re.compile(rf"fused<{STRING}>|({STRING})(?::(\d+))?|(#{NAME})")


def label_text(text: str) -> tuple[str, list[LabelledOp]]:
    """Label the ops in what `--mlir-print-op-generic --mlir-print-debuginfo` prints."""
    code, separator, metadata = text.partition(METADATA)
    aliases: dict[str, list[LocationPart]] = {}
    for alias, location in LOCATION_ALIAS.findall(code):
        aliases[alias] = _parts(location, aliases)

    lines = code.split("\n")
    labelled: dict[int, LabelledOp] = {}
    unfinished: list[tuple[int, re.Match[str]]] = []
    for number, line in enumerate(lines):
        if start := _OP.match(line):
            unfinished.append((len(labelled) + len(unfinished), start))
        if not unfinished or line.endswith("{"):
            continue
        origin_id, start = unfinished[-1]
        own = f"loc(#origin{origin_id})"
        if line.lstrip().startswith("^"):
            for location in set(split_locations(line)[1]):
                lines[number] = lines[number].replace(f"loc({location})", own)
        elif " loc(" in line:
            op, _, location = line.rpartition(" loc(")
            lines[number] = f"{op} {own}"
            labelled[origin_id] = _describe(start, _parts(location, aliases))
            unfinished.pop()

    ops = [labelled[origin_id] for origin_id in sorted(labelled)]
    labels = [f"#origin{number} = loc({_location(number, op)})" for number, op in enumerate(ops)]
    return "\n".join([*labels, *lines]) + separator + metadata, ops


def _parts(location: str, aliases: dict[str, list[LocationPart]]) -> list[LocationPart]:
    """List the names and the (file, line) pairs in a location, innermost first."""
    parts: list[LocationPart] = []
    for string, line, alias in _PART.findall(location):
        if line:
            parts.append(("-" if (file := unquote(string)) == STDIN else file, int(line)))
        else:
            parts += [unquote(string)] if string else aliases.get(alias, [])
    return list(dict.fromkeys(parts))


def _describe(start: re.Match[str], parts: list[LocationPart]) -> LabelledOp:
    name = unquote(start[1])
    operator = _OPERATOR.search(start.string) if name == "torch.operator" else None
    return LabelledOp.at(name, unquote(operator[1]) if operator else None, parts)


def _location(origin_id: int, op: LabelledOp) -> str:
    file, line = op.frames[0] if op.frames else ("-", 0)
    position = "" if file == "-" else f"({quote(public_path(file))}:{line}:0)"
    return quote(label(origin_id)) + position
