"""One property of the source that blockers share, shown by removing it and lowering again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RootCause:
    kind: str
    """One of: dynamic, dtype, scalar."""
    inputs: tuple[str, ...]
    """The names of the inputs that have the property."""
    finding: str
    """As in "dimension 1 of input_ids is dynamic"."""
    removal: str
    """What was tried in its place, as in "128 there"."""
    lowers: bool
    """With that, the whole source lowers. Otherwise only the blockers that list it are gone."""
