"""One property of the source that blockers share, shown by removing it and lowering again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RootCause:
    kind: str
    """The kind is `dynamic`, `dtype`, `scalar` or `profile`."""
    inputs: tuple[str, ...]
    """The inputs with these names have the property."""
    finding: str
    """The finding words the property, as in "dimension 1 of input_ids is dynamic"."""
    removal: str
    """The removal words what was tried in place of the property, as in "128 there"."""
    lowers: bool
    """After the removal the whole source lowers.

    Otherwise only the cause's own blockers are gone.
    """
    fix_flags: tuple[str, ...] = ()
    """With these flags, `fix` removes the property."""
