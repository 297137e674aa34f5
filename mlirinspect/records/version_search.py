"""What a bisection over a compiler's releases or commits has tried."""

from dataclasses import dataclass

PASSES, FAILS, SKIPPED = "passes", "fails", "skipped"
SOURCE, REPRO = "source", "repro"


@dataclass(frozen=True)
class TriedVersion:
    version: str
    """This is the number of a release, or the whole hash of a commit."""
    on: str
    """The version was given the `source` itself, or only its `repro`."""
    verdict: str
    """The verdict is `passes`, `fails` or `skipped`."""
    detail: str = ""
    """This says how it failed, or why it was skipped."""
