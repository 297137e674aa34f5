"""What importing a source gives: its origins, or else how it failed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlirinspect.ir.weights.masking import without_tensors
from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import Failure, Kind
from mlirinspect.records.origin import Frame, Provenance, with_public_paths
from mlirinspect.records.pipeline import Pass, Pipeline
from mlirinspect.records.sizes import Sizes
from mlirinspect.toolchain.base import MAX_MESSAGE_CHARS, PassResult
from mlirinspect.wording import split_first_line


@dataclass(frozen=True)
class LoggedPasses:
    """These passes ran elsewhere, and are only recorded here."""

    steps: Iterable[tuple[Pass | None, PassResult]]
    plan: Pipeline
    """This plan repeats the failure on the stored source. It has no stages if nothing can."""
    complete: bool


@dataclass(frozen=True)
class Imported:
    provenance: Provenance = field(default_factory=Provenance)
    versions: dict[str, str] = field(default_factory=dict)
    has_weights: bool = True
    notes: tuple[str, ...] = ()
    failure: Failure | None = None
    blockers: tuple[Blocker, ...] = ()
    """These explain the `failure`, where the importer can tell them."""
    draft: bytes | None = None
    """After a failed export, this is the bytecode of what could still be imported."""
    broken_ir: str | None = None
    """If the importer's IR is invalid, this is its text."""
    logged: LoggedPasses | None = None
    other_shapes: Sequence[Any] = ()
    """The inputs of a PyTorch model may have these shapes too."""
    signature: Any = None
    """For a PyTorch model, this is the `graph_signature` of the program that was imported."""
    legal_ops: tuple[str, ...] = ()
    """The model's workarounds need the compiler to leave these ops whole."""
    sizes: Sizes | None = None
    """The IR has a static function for each of these sizes."""
    original: Any = None
    """If the model has workarounds, this is its exported program without them."""


def import_failure(error: BaseException, frames: Iterable[Frame] = ()) -> Failure:
    said = without_tensors(str(error).strip()[:MAX_MESSAGE_CHARS])
    message, rest = split_first_line(with_public_paths(said))
    return Failure(
        Kind.IMPORT, f"{type(error).__name__}: {message}", detail=rest, frames=tuple(frames)
    )
