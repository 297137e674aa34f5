"""A repro as IR, with the pipeline that makes it fail."""

import re
import textwrap
from collections.abc import Sequence

from mlirinspect.ir.printer import number_resources
from mlirinspect.ir.text import quote
from mlirinspect.ir.weights import elide_weights
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.pipeline import Pass, pipeline_text

_BARE_MODULE = re.compile(r"^module \{\n(.*)^\}\n", re.MULTILINE | re.DOTALL)


def tidy(ir: str) -> str:
    """Drop the implied module from custom syntax, and number the resources from 0."""
    ir, names = number_resources(_BARE_MODULE.sub(lambda module: textwrap.dedent(module[1]), ir))
    blob = re.compile(r'^(\s+)(\S+)(: "0x)', re.MULTILINE)
    return blob.sub(lambda m: m[1] + names.get(m[2], m[2]) + m[3], ir).strip() + "\n"


def repro_text(ir: str, passes: Sequence[Pass], failure: Failure, command: str) -> str:
    """Give the IR a header, and its pipeline as MLIR's `mlir_reproducer` resource."""
    header = header_of(failure, command)
    if failure.kind is Kind.LEFTOVER:
        # Run as a reproducer, these passes would succeed: only a stage says what they may leave.
        return f"{header}// The passes are {pipeline_text(passes)}\n{ir}"
    body, _, metadata = ir.partition("\n{-#\n")
    weights = metadata.rpartition("#-}")[0].rstrip()
    reproducer = (
        "  external_resources: {\n"
        "    mlir_reproducer: {\n"
        f"      pipeline: {quote(pipeline_text(passes))},\n"
        "      disable_threading: true,\n"
        "      verify_each: true\n"
        "    }\n"
        "  }\n"
    )
    sections = f"{weights},\n{reproducer}" if weights else reproducer
    return f"{header}{body.rstrip()}\n\n{{-#\n{sections}#-}}\n"


def header_of(failure: Failure, command: str) -> str:
    return f"// {_one_line(failure.brief)}\n// $ {command}\n"


def _one_line(message: str) -> str:
    return "".join(char if char.isprintable() else " " for char in elide_weights(message))[:300]
