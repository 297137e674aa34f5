"""Reads what an `mlir-opt`-like program says on its standard error."""

import re
from dataclasses import replace

from mlirinspect.ir.text import quote, split_locations, strip_locations
from mlirinspect.records.failure import Diagnostic
from mlirinspect.records.origin import public_path, with_public_paths
from mlirinspect.toolchain.base import MAX_DIAGNOSTICS, MAX_MESSAGE_CHARS

STDIN = "<stdin>"

COLOUR = re.compile(r"\x1b\[[\d;]*m")
_EXCERPT = re.compile(r"\n[^\n]*\n *\^~* *$", re.MULTILINE)
_DIAGNOSTIC = re.compile(
    r"""^(?:(?P<printed>loc\([^\n]{0,2000}?\)):[ ]
          | (?P<file>[^\s%][^\n]{0,500}?):(?P<line>\d+)(?::(?P<column>\d+))?:[ ]
          | \ ?)
        (?P<severity>error|warning|remark|note):[ ]
        (?:(?P<named>loc\([^\n]{0,2000}?\)):\ )?
        (?P<message>[^\n]*(?:\n(?!\ ?note:)[ ^}%"][^\n]*)*)  # An op may take many lines.
    """,
    re.MULTILINE | re.VERBOSE,
)
_CURRENT_OP = "see current operation:"
_CRASH = re.compile(
    r"^(?:[^\n]{0,1000}Assertion [`'(f]|LLVM ERROR|UNREACHABLE executed|PLEASE submit a bug"
    r"|Please report issues to|Stack dump|Segmentation fault|Aborted)",
    re.MULTILINE,
)
_BOILERPLATE = re.compile(r"^(?:PLEASE submit|Please report|\d+\.\s+Program arguments).*\n?", re.M)


def read_diagnostics(output: str) -> tuple[tuple[Diagnostic, ...], int]:
    """Return the diagnostics as the bindings would give them, and how many were over the cap."""
    kept: list[Diagnostic] = []
    dropped, has_error, is_kept = 0, False, False
    for match in _DIAGNOSTIC.finditer(_EXCERPT.sub("", COLOUR.sub("", output))):
        severity, message = match["severity"], match["message"]
        if severity != "note":
            is_kept = len(kept) < MAX_DIAGNOSTICS or (severity == "error" and not has_error)
            has_error |= severity == "error"
            dropped += not is_kept
            if is_kept:
                kept.append(Diagnostic(severity, _tidy(message), _location(match)))
        elif is_kept and len(kept[-1].notes) < 10:
            kept[-1] = _with_note(kept[-1], message)
    return tuple(kept), dropped


def crash_report(output: str) -> str | None:
    """Return the output from the failed assertion or the backtrace on, if it has either."""
    start = _CRASH.search(output)
    if not start:
        return None
    return with_public_paths(_BOILERPLATE.sub("", output[start.start() :]))[:MAX_MESSAGE_CHARS]


def _location(match: re.Match[str]) -> str:
    if printed := match["printed"] or match["named"]:
        return _public(printed)
    if match["file"] in (None, "<unknown>"):
        return "loc(unknown)"
    file = "-" if match["file"] == STDIN else public_path(match["file"])
    return f"loc({quote(file)}:{match['line']}:{match['column'] or 0})"


def _with_note(diagnostic: Diagnostic, note: str) -> Diagnostic:
    """A program shows only the file and line of a location. The op in this note has all of it."""
    if note.startswith(_CURRENT_OP) and (own := split_locations(note.rpartition("\n")[2])[1]):
        diagnostic = replace(diagnostic, location=_public(f"loc({own[-1]})"))
    return replace(diagnostic, notes=(*diagnostic.notes, _tidy(note)))


def _public(location: str) -> str:
    return with_public_paths(location[:MAX_MESSAGE_CHARS].replace(f'"{STDIN}"', '"-"'))


def _tidy(message: str) -> str:
    return with_public_paths(strip_locations(message[: 4 * MAX_MESSAGE_CHARS])[:MAX_MESSAGE_CHARS])
