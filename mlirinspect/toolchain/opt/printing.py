"""Has an `mlir-opt`-like program print IR as the bindings do."""

import re
from pathlib import Path

from mlirinspect.errors import SetupError
from mlirinspect.ir.lexer import METADATA
from mlirinspect.ir.text import without_empty_metadata
from mlirinspect.records.failure import Failure
from mlirinspect.toolchain.base import EXPERIMENT_ELEMENTS, SNAPSHOT_ELEMENTS, Form
from mlirinspect.toolchain.opt.invocation import MARKER

LOCATIONS = "--mlir-print-debuginfo"
AS_BYTECODE = (LOCATIONS, "--emit-bytecode")

_GENERIC = "--mlir-print-op-generic"
_ELIDE_ELEMENTS = "--mlir-elide-elementsattrs-if-larger"
_ELIDE_RESOURCES = "--mlir-elide-resource-strings-if-larger"
DUMP_FOLDER = "--mlir-print-ir-tree-dir"
PRINTING = {
    Form.SNAPSHOT: (LOCATIONS, f"{_ELIDE_ELEMENTS}={SNAPSHOT_ELEMENTS}", f"{_ELIDE_RESOURCES}=0"),
    Form.GENERIC: (
        LOCATIONS,
        _GENERIC,
        f"{_ELIDE_ELEMENTS}={EXPERIMENT_ELEMENTS}",
        # In hex digits, for elements of up to 8 bytes and the alignment before them.
        f"{_ELIDE_RESOURCES}={16 * (EXPERIMENT_ELEMENTS + 1)}",
    ),
    Form.GENERIC_NAMING_WEIGHTS: (LOCATIONS, _GENERIC, f"{_ELIDE_RESOURCES}=0"),
    Form.GENERIC_WITH_WEIGHTS: (LOCATIONS, _GENERIC),
    Form.CUSTOM_WITH_WEIGHTS: (LOCATIONS,),
    Form.PLAIN: (),
}
_HEADER = re.compile(rb"\A// -----// IR Dump .*\n")
_REPRODUCER = re.compile(r",?\n  external_resources: \{\n.*?\n  \}", re.DOTALL)


def dump_flags(folder: Path) -> tuple[str, ...]:
    """Snapshots go into files: on stderr, which is unbuffered, printing takes far longer."""
    return (
        f"--mlir-print-ir-before={MARKER.name}",
        "--mlir-print-ir-after-failure",
        "--mlir-print-ir-module-scope",
        f"{DUMP_FOLDER}={folder}",
    )


def dump_name(number: int) -> str:
    return f"{number}_{MARKER.name}.mlir"


def take_dump(folder: Path, number: int, failure: Failure | None) -> str | None:
    """Take the dump before a marker, or that of the pass that failed. A crash leaves none."""
    pattern = f"*_{failure.pass_name}.mlir" if failure else dump_name(number)
    dumps = [] if failure and failure.kind.ends_process else list(folder.rglob(pattern))
    if not dumps:
        if failure:
            return None
        raise SetupError(f"the compiler left no dump in {folder}", "Check that its disk has room.")
    dump = min(dumps, key=lambda file: len(file.parts))
    text = tidy(_HEADER.sub(b"", dump.read_bytes(), 1), Form.SNAPSHOT)
    dump.unlink()
    return text


def tidy(printed: bytes, form: Form) -> str:
    """Make IR look as the bindings print it: without a reproducer, and with one final newline."""
    code, separator, metadata = printed.decode(errors="replace").partition(METADATA)
    if form is Form.SNAPSHOT or not separator:
        return code.rstrip("\n") + "\n"
    return without_empty_metadata(code + separator + _REPRODUCER.sub("", metadata).rstrip() + "\n")
