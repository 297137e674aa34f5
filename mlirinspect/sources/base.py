"""What every kind of source can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlirinspect.errors import InputError
from mlirinspect.importing.result import Imported
from mlirinspect.process import Limits
from mlirinspect.progress import Progress
from mlirinspect.pytorch.model import Model
from mlirinspect.records.options import (
    SOURCE_OPTIONS,
    ImportOptions,
    Options,
    SourceOptions,
    flag_of,
)
from mlirinspect.records.sizes import Padding
from mlirinspect.run import Run
from mlirinspect.toolchain import Toolchain

NO_WEIGHTS = (
    "the weights are missing: passes that read their values may act otherwise with the real "
    "ones, and the result cannot be run"
)


class Source(ABC):
    """The defaults suit a file that is quick to read and takes no options of its own."""

    name: str
    """The run is named after this."""
    description: str
    """This is the source as the user would write it, without absolute paths."""
    file: Path | None = None
    """The source is read from this file, which outlives a run that is replaced around it."""
    embedded_pipeline: str | None = None
    earlier: Run | None = None
    """The source goes on from this run, whose pipeline and options hold unless others are given."""
    original: Path | None = None
    """If `fix` has rewritten the source, this is the IR or the ONNX model that it was."""
    padding: Padding = ()
    """`fix` has padded these axes of the original's results."""
    is_slow_to_load = False
    signature: Any = None
    """Once a model is loaded, this is the `graph_signature` of the program that was imported."""
    other_shapes: Sequence[Any] = ()
    """Once a model is loaded, these are the other shapes that its inputs may have."""
    draft: bytes | None = None
    """Once a model has failed to load, this is `Imported.draft`."""
    own_options: type[SourceOptions] | None = None

    @property
    def model(self) -> Model | None:
        """Return the PyTorch model, if the source is one."""
        return None

    def onnx_model(self) -> Any:
        """Return the `onnx.ModelProto` with its weights, if the source is one."""
        return None

    @property
    def recorded_by(self) -> str:
        """Return the `record` command, if the source goes back to a recorded call."""
        return self.earlier.manifest.recorded_by if self.earlier else ""

    @property
    def parts(self) -> Sequence["SplitPart"]:
        """List the tests of a lit file, of which a run lowers one."""
        return ()

    def check_options(self, options: Options) -> None:
        """Keep the options for this source's import, and refuse those that would have no effect."""
        for group in (*SOURCE_OPTIONS, ImportOptions):
            if group is not self.own_options and (unused := group.chosen_in(options)):
                raise InputError(
                    f"{flag_of(next(iter(unused)))} applies only to {group.applies_to}",
                    f"Leave it out: it would have no effect on {self.description}.",
                )

    @abstractmethod
    def load(
        self, bytecode: Path, toolchain: Toolchain, limits: Limits, progress: Progress
    ) -> Imported:
        """Store the source as bytecode, with each op labelled as an origin."""

    def close(self) -> None:  # noqa: B027
        """Let go of what `load` kept in this process, before the compiler needs the room."""


@dataclass(frozen=True)
class SplitPart:
    """A part is what lies between two `// -----` lines."""

    line: int
    text: str
    source: Callable[[Sequence[str]], Source]
    """This makes a source of the part alone, with the given notes."""
