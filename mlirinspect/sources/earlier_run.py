"""A run as a source: its import is reused, so nothing is exported again."""

from pathlib import Path

from mlirinspect.files import link_or_copy
from mlirinspect.importing.result import Imported
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.run import Run
from mlirinspect.sources.base import Source
from mlirinspect.toolchain import Toolchain
from mlirinspect.versions import IMPORTERS


class EarlierRun(Source):
    def __init__(self, run: Run) -> None:
        self.earlier = self._run = run
        self.name = run.name
        self.description = run.manifest.source
        self.padding = run.manifest.padding
        self.original = run.original_file if run.original_file.is_file() else None

    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        self._run.verify_source()
        link_or_copy(self._run.source_file, bytecode)
        manifest = self._run.manifest
        of_the_import = (*IMPORTERS, "model commit")
        versions = {name: v for name, v in manifest.versions.items() if name in of_the_import}
        if (opt := manifest.versions.get("opt")) and not toolchain.program_name:
            progress.note(f"{self._run.path} was made with --opt {opt}; this run uses the wheel")
        return Imported(
            self._run.provenance,
            versions,
            manifest.has_weights,
            manifest.notes,
            sizes=manifest.sizes,
        )
