"""Carries origins through LLVM, which keeps nothing of an instruction's past but its line number.

A snapshot of LLVM IR or assembly has an instruction's origin in a comment:

    %7 = fmul float %5, %6  ; origin:42

On the way into LLVM, each comment becomes a line of a made-up file. On the way out, the lines
become comments again, and all else that came with them is taken away.

Line numbers change nothing that the optimiser does. In assembly they bring unwind directives, which
on ARM move instructions. So assembly is made without them, and takes its comments from a twin.
"""

import re

from rapidfuzz.distance import Indel

from mlirinspect.ir.text import LOCATION_ALIAS, OriginIndex
from mlirinspect.records.origin import label

ADD_SCOPES = (
    "builtin.module(ensure-debug-info-scope-on-llvm-func{emission-kind=DebugDirectivesOnly})"
)
"""Without these passes, the translation to LLVM IR ignores locations."""

_FIRST_LINE = 1_000_000
"""Origin 0 gets this line, so that no line of a real file is taken for an origin's."""
_FIRST_NODE = 100_000_000
"""New metadata is numbered from here, past that of the module itself."""
_COMMENT = re.compile(r"  ; origin:(\d+)$")
_ONE_LINE_INSTRUCTION = re.compile(r"  (?:%\S+ = )?(?!switch|invoke|landingpad|callbr)[a-z]")
_LOCATION = re.compile(r"^!(\d+) = (?:distinct )?!DILocation\(line: (\d+)", re.MULTILINE)
_ATTACHED = re.compile(r",? !dbg !(\d+)(.*)")
_DEBUG_NODE = re.compile(r"^(?:!\d+ = (?:distinct )?!DI|!llvm\.dbg\.cu = ).*\n", re.MULTILINE)
_LOC_DIRECTIVE = re.compile(r"\t\.loc\t\d+ (\d+) \d+[\w ]*(\S+)")
_MACHINE_INSTRUCTION = re.compile(r"\t[a-zA-Z]")


def with_origins_as_lines(snapshot: str) -> str:
    """Replace each MLIR location that has origins with the line that stands for the first."""
    index = OriginIndex(snapshot)

    def relocated(alias: re.Match[str]) -> str:
        if not (ids := index.ids(alias[1])):
            return alias[0]
        return f'{alias[1]} = loc("{label(ids[0])}"("origins":{_FIRST_LINE + ids[0]}:0))\n'

    return LOCATION_ALIAS.sub(relocated, snapshot)


def has_comments(text: str) -> bool:
    return "  ; origin:" in text


def comments_to_lines(text: str) -> str:
    """Turn the origin comments of LLVM IR into debug information."""
    nodes: dict[str, str] = {}

    def node(definition: str) -> str:
        return nodes.setdefault(definition, f"!{_FIRST_NODE + len(nodes)}")

    file = node('!DIFile(filename: "origins", directory: "")')
    unit = node(
        f"distinct !DICompileUnit(language: DW_LANG_C, file: {file},"
        " emissionKind: DebugDirectivesOnly)"
    )
    signature = node("!DISubroutineType(types: null)")
    lines, scope = text.split("\n"), ""
    for at, line in enumerate(lines):
        if line.startswith("define "):
            scope = node(
                f'distinct !DISubprogram(name: "{at}", file: {file}, type: {signature},'
                f" spFlags: DISPFlagDefinition, unit: {unit})"
            )
            lines[at] = f"{line.removesuffix('{')}!dbg {scope} {{"
        elif (comment := _COMMENT.search(line)) or _ONE_LINE_INSTRUCTION.match(line):
            # Line 0 keeps an instruction without an origin from taking its neighbour's.
            number = _FIRST_LINE + int(comment[1]) if comment else 0
            location = node(f"!DILocation(line: {number}, scope: {scope})")
            lines[at] = f"{_COMMENT.sub('', line)}, !dbg {location}"
    lines.append(f"!llvm.dbg.cu = !{{{unit}}}")
    return "\n".join([*lines, *(f"{name} = {definition}" for definition, name in nodes.items())])


def lines_to_comments(text: str) -> str:
    """Turn the debug information of LLVM IR into origin comments."""
    numbers = dict(_LOCATION.findall(text))
    text = _ATTACHED.sub(lambda found: found[2] + _comment(";", numbers.get(found[1], "0")), text)
    text = _DEBUG_NODE.sub("", text)
    # A function's type brings an empty list, which other metadata may share.
    empty = re.search(r"^(!\d+) = !\{\}\n", text, re.MULTILINE)
    if empty and len(re.findall(rf"{empty[1]}\b", text)) == 1:
        text = text.replace(empty[0], "")
    return text


def with_comments_from(located: str, assembly: str) -> str:
    """Comment the assembly with the origins that its twin has in `.loc` directives."""
    twins, comments, comment = [], [], ""
    for line in located.split("\n"):
        if directive := _LOC_DIRECTIVE.match(line):
            # The directive's own comment shows how the target starts one.
            comment = _comment(directive[2], directive[1])
        elif _MACHINE_INSTRUCTION.match(line):
            twins.append(line)
            comments.append(comment)
    lines = assembly.split("\n")
    places = [at for at, line in enumerate(lines) if _MACHINE_INSTRUCTION.match(line)]
    for block in Indel.editops([lines[at] for at in places], twins).as_matching_blocks():
        for offset in range(block.size):
            lines[places[block.a + offset]] += comments[block.b + offset]
    return "\n".join(lines)


def _comment(marker: str, line: str) -> str:
    origin = int(line) - _FIRST_LINE
    return f"  {marker} {label(origin)}" if origin >= 0 else ""
