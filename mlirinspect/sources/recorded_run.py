"""The run of a recorded call as a source. With its exported program, it is a model too."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError
from mlirinspect.files import link_or_copy
from mlirinspect.importing.result import Imported
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import ImportOptions
from mlirinspect.run import Run, format
from mlirinspect.sources.base import Source
from mlirinspect.sources.earlier_run import EarlierRun
from mlirinspect.sources.model import ModelSource
from mlirinspect.toolchain import Toolchain


def source_of(run: Run) -> Source:
    if run.program_file.is_file():
        return RecordedRun(run)
    run.require_capture()
    return EarlierRun(run)


class RecordedRun(ModelSource):
    is_slow_to_load = False

    def __init__(self, run: Run) -> None:
        self.earlier = self._run = run
        self.name, self.description = run.name, run.manifest.source

    def build(self) -> Model:
        from mlirinspect.pytorch.decompositions import has_own_functions
        from mlirinspect.pytorch.saved.loading import load_saved

        given: Any = self._run.manifest.given
        options = ImportOptions.pick(given)
        if has_own_functions(given.get("decomposition_table", "")):
            # The program was stored as those functions left it.
            options = replace(options, decomposition_table="none")
        return replace(load_saved(self._run.program_file), options=options)

    @cached_property
    def signature(self) -> Any:
        from mlirinspect.pytorch.export import export
        from mlirinspect.pytorch.sizes import other_shapes

        program = export(self.model)
        self.other_shapes = other_shapes(program)
        return program.graph_signature

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        """Use the script's own IR, unless there is none or another import is asked for."""
        link_or_copy(self._run.program_file, bytecode.with_name(format.PROGRAM))
        if self._run.source_file.exists() and self._chosen.keys() <= {"import_"}:
            return EarlierRun(self._run).load(bytecode, toolchain, limits, progress)
        if self._run.manifest.rewritten and not self._workarounds:
            message = f"importing {self._run.path} again would lose its workarounds"
            raise InputError(message, "Name their script with --workarounds.")
        return super().load(bytecode, toolchain, limits, progress)
