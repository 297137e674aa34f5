"""Remembers a script's exports, to give IR that it hands to IREE its lines of Python back.

Most scripts pass `str(module)`, or a file that turbine's `save_mlir` wrote, and neither has
locations. IR is known again by its text, without locations and the values of constants.
"""

import re
import sys
from collections import defaultdict
from typing import Any

from mlirinspect.files import link_or_copy
from mlirinspect.integrations.inside.watched import WatchedCall
from mlirinspect.integrations.spool import LOCATED, PLACES, SpooledCall
from mlirinspect.ir.lexer import METADATA
from mlirinspect.ir.text import strip_locations
from mlirinspect.records.options import ImportOptions
from mlirinspect.records.pipeline import SOURCE_STAGE

_VALUES = re.compile(r"dense(?:_resource)?<[^>]*>")


class Exports:
    def __init__(self) -> None:
        self._by_outline: dict[int, list[SpooledCall]] = defaultdict(list)

    def note(self, call: WatchedCall, module: Any) -> None:
        if "iree.compiler" not in sys.modules:
            return
        with call.noting("keep its locations for IREE"):
            located = module.get_asm(
                enable_debug_info=True, large_elements_limit=16, large_resource_limit=0
            )
            call.record.put(LOCATED, located)
            self._by_outline[_outline(located)].append(call.record)

    def lend_to(self, later: SpooledCall, text: str) -> None:
        """Exports that differ only in their weights look the same, so none lends its program."""
        if alike := self._by_outline.get(_outline(text)):
            lend(alike[-1], later, with_program=len(alike) == 1)


def lend(export: SpooledCall, later: SpooledCall, *, with_program: bool = True) -> None:
    """Places belong to the ops as they were imported. Locations also hold after passes."""
    names = [LOCATED, *[PLACES] * (export.options["to"] == SOURCE_STAGE)]
    names += [export.program_file.name] * with_program
    for name in names:
        if (export.folder / name).exists():
            link_or_copy(export.folder / name, later.folder / name)
    later.name, later.notes = export.name, export.notes + later.notes
    later.options |= ImportOptions.chosen_in(export.options)


def _outline(text: str) -> int:
    code = _VALUES.sub("", text.partition(METADATA)[0])
    return hash("".join(strip_locations(code).split()))
