"""Says why a toolchain does not take the user's IR, and what to do about it."""

import re
from collections import deque

from mlirinspect.errors import InputError
from mlirinspect.ir.lexer import depths
from mlirinspect.ir.text import op_name, strip_locations
from mlirinspect.process import Limits
from mlirinspect.records.failure import Diagnostic, headline
from mlirinspect.toolchain import InvalidIR, Toolchain

_POSITION = re.compile(r'"-":(\d+):(\d+)')
_EXCERPT_CHARS = 160
_UNKNOWN_DIALECT = re.compile(
    r"[Dd]ialect .{1,60} not found|unregistered dialect|dialect .* unknown"
)
_IREES_DIALECT = re.compile(r"""[`'"](?:util|flow|stream|hal|vm|iree_\w+)[.'"]""")
# What a compiler says when an op is well formed, but its definition has changed since.
_CHANGED_DEFINITION = re.compile(
    r"requires attribute|attribute '\w+' failed to satisfy|is unknown|unregistered operation"
    r"|[Ii]nvalid (?:attribute|properties)|\d+ operands|operands and types|requires .* operand"
    r"|operand #\d+ must be|expected ','|expected '[(<]'"
)


def refusal(
    name: str, text: str, error: Diagnostic, toolchain: Toolchain, limits: Limits
) -> InputError:
    """Word the error for IR that the compiler cannot read. `text` is empty for bytecode."""
    if not text:
        return _bytecode_refusal(name, error)
    if not _POSITION.search(error.location):
        # The verifier blames an op's `loc(...)`. Without those, it blames the file's line.
        try:
            toolchain.run(strip_locations(text, keep_lines=True), (), limits)
        except InvalidIR as invalid:
            error = invalid.error
    position = _POSITION.search(error.location)
    lines = text.rstrip().split("\n")
    line, column = (min(int(position[1]), len(lines)), int(position[2])) if position else (0, 0)
    if line >= len(lines) - 1 and _is_unfinished(text):
        return InputError(
            f"{name} is truncated: it ends at line {len(lines)}, with brackets still open\n"
            f"  {lines[-1][-_EXCERPT_CHARS:]}",
            "Get the whole file. A gist's page cuts long files short; its Raw button does not.",
        )
    versions = toolchain.versions()
    compiler = versions.get("opt", "IREE" if "iree" in versions else "the installed torch-mlir")
    if not line:
        return InputError(f"{name}: {headline(error.message)}", _hint(error, None, compiler))
    op = op_name(lines[line - 1])
    start = max(0, column - _EXCERPT_CHARS + 20)
    return InputError(
        f"{name}:{line}:{column}: {f'in {op}: ' if op else ''}{headline(error.message)}\n"
        f"  {lines[line - 1][start : start + _EXCERPT_CHARS]}\n  {'^':>{max(column - start, 1)}}",
        _hint(error, op, compiler),
    )


def _is_unfinished(text: str) -> bool:
    return any(depth > 0 for depth in deque(depths(text), maxlen=1))


def _hint(error: Diagnostic, op: str | None, compiler: str) -> str:
    if _UNKNOWN_DIALECT.search(error.message):
        if _IREES_DIALECT.search(error.message):
            return "The dialect is IREE's. Give --pipeline iree, or name iree-opt with --opt."
        return f"The dialect is unknown to {compiler}. Name a program that has it with --opt."
    if op and _CHANGED_DEFINITION.search(error.message):
        return (
            f"This looks like an older version's IR: {compiler} defines {op} otherwise, or not at "
            "all. Name the build that made it with --opt PROGRAM. `show` and `diff` need none."
        )
    return (
        f"This is not valid IR for {compiler}. Mend it or import it again; "
        "if another version made it, name that build with --opt PROGRAM."
    )


def _bytecode_refusal(name: str, error: Diagnostic) -> InputError:
    if re.search(r"attempting to parse|missing data for top-level section", error.message):
        return InputError(f"{name} is truncated: {headline(error.message)}", "Get the whole file.")
    hint = "If another version wrote this bytecode, name that build with --opt PROGRAM."
    return InputError(f"{name}: {headline(error.message)}", hint)
