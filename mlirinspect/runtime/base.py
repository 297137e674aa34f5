"""The interface to a runtime: it compiles IR once, and runs it on many inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from mlirinspect.ir.arrays import Array
from mlirinspect.process import Limits
from mlirinspect.records.failure import Failure
from mlirinspect.records.pipeline import Pass
from mlirinspect.toolchain import Toolchain


@dataclass(frozen=True)
class Execution:
    outputs: tuple[Array, ...] | None = None
    """Code that did not return has none. Scalars are arrays too, and all integers are signed."""
    failure: Failure | None = None
    levels: Callable[[], Sequence[Array]] | None = None
    """For a quantised model, this finds out what its quantisers made of the same inputs."""


Executable = Callable[[Sequence[Array]], Execution]
"""A call goes to the first public function that takes the shapes of its inputs.

If the IR did not compile, each call gives that failure.
"""


class Runtime(ABC):
    name: str
    """A check records this name."""
    first_stage: str | None = None
    """The runtime takes the IR of this stage, so a lowering may as well keep that for it."""
    last_stage: str
    """A lowering that stops before this stage cannot be run."""
    flushes_subnormals = False
    """If so, every op takes a subnormal float for zero, and no workaround can change that."""
    obstacle = ""
    """If the code is for a target that this machine cannot run, this says so."""

    @abstractmethod
    def refusal(self, ops: Collection[str]) -> str:
        """Say why a lowering that ends with these ops cannot be run, if it cannot."""

    def passes_for_part(self, passes: Sequence[Pass], elements: Collection[str]) -> Sequence[Pass]:
        """Adapt the passes to a part of a model, so that cutting it out does not make it wrong.

        The part takes or returns tensors of these element types, and the model itself does not.
        """
        return passes

    def stock_command(
        self, toolchain: Toolchain, module: str, inputs: Sequence[Array], expected: Sequence[Array]
    ) -> list[str]:
        """Give the runtime's own command that runs a module and compares its results, if any."""
        return []

    @abstractmethod
    def compile(
        self,
        toolchain: Toolchain,
        source: Path | str,
        passes: Sequence[Pass],
        limits: Limits,
        seconds: float,
    ) -> AbstractContextManager[Executable]:
        """Have the toolchain run those of the passes that this runtime needs, and take it on.

        `limits` are for each pass. Generating code may take `seconds`, and so may each call.
        """
