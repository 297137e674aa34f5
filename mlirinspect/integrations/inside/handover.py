"""Joins a script's import to the later call that lowers its result.

Scripts often call `export_and_import` for raw or `torch` IR, and hand that to `lower_mlir_module`
or to a pipeline of their own. The later call alone knows neither layers nor the exported program.
If the module is unchanged, its run starts from the import, as if the two were one call.
"""

from typing import Any

from mlirinspect.files import link_or_copy
from mlirinspect.integrations.spool import PLACES, SpooledCall
from mlirinspect.pytorch.watching import fingerprint_of
from mlirinspect.records.pipeline import SOURCE_STAGE

_NEXT_CALL = {SOURCE_STAGE: "run_pipeline_with_repro_report", "torch-backend": "lower_mlir_module"}
"""This call goes on from the stage at which an import stopped."""
_OF_THE_PASSES = ("pipeline", "from_", "to")


class Handover:
    """An import that has returned. It holds no reference to the script's objects."""

    def __init__(self, call: SpooledCall, module: Any) -> None:
        self._call, self._fingerprint = call, fingerprint_of(module)
        self._ir_file = call.ir_file.with_stem("handover")
        link_or_copy(call.ir_file, self._ir_file)

    @classmethod
    def of(cls, call: SpooledCall, module: Any) -> "Handover | None":
        is_partial = call.function == "export_and_import" and call.options["to"] in _NEXT_CALL
        return cls(call, module) if is_partial and call.ir_file.exists() else None

    def give_to(self, later: SpooledCall, module: Any) -> None:
        earlier = self._call
        if (
            later.function != _NEXT_CALL[earlier.options["to"]]
            or not self._ir_file.exists()
            or fingerprint_of(module) != self._fingerprint
        ):
            return
        link_or_copy(self._ir_file, later.ir_file)
        link_or_copy(earlier.folder / PLACES, later.folder / PLACES)
        if earlier.program_file.exists():
            link_or_copy(earlier.program_file, later.program_file)
        kept = {name: each for name, each in earlier.options.items() if name not in _OF_THE_PASSES}
        later.options = kept | later.options | {"from_": SOURCE_STAGE}
        later.name, later.notes = earlier.name, earlier.notes + later.notes

    def drop(self) -> None:
        self._ir_file.unlink(missing_ok=True)
