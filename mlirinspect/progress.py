"""How long-running work tells a user interface what it is doing."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlirinspect.records.blocker import Blocker


class Progress:
    """The base class ignores everything: a subclass overrides what it shows.

    Any thread may call it.
    """

    def status(self, message: str, done: int = 0, total: int = 0) -> None:
        """Report the work now under way, and how far it has come if that is known."""

    def started(self, run: Path) -> None:
        """The source is imported. From here on the run opens, whatever happens."""

    def note(self, message: str) -> None:
        """Report something that the user should read, such as what was mended in a source."""

    def culprit(self, blocker: "Blocker") -> None:
        """The op that stopped the run is known; the search for the others goes on."""
