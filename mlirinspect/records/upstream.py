"""What a checkout of torch-mlir's source says about a blocker."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class CheckoutLine:
    """A line of the checkout, or a whole file of it if `line` is None."""

    file: str
    """The path is relative to the checkout, with forward slashes."""
    line: int | None = None
    url: str | None = None
    """There is a permalink only if the file is the same in a published commit."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class ExpectedFailure:
    """An end-to-end test of torch-mlir that uses the op, and is listed as failing."""

    test: str
    listed_in: str
    """This names the list, as in `FX_IMPORTER_TOSA_XFAIL_SET`."""
    entry: CheckoutLine


@dataclass(frozen=True)
class Upstream:
    """Where in torch-mlir a fix for a blocker goes. Each `Reason` has its own line."""

    commit: str | None = None
    caveats: tuple[str, ...] = ()
    """Each is a sentence on how the checkout differs, or may differ, from the compiler."""
    belongs_in: CheckoutLine | None = None
    """If the op has no pattern, one belongs in this file."""
    lowerings: dict[str, CheckoutLine] = field(default_factory=dict)
    """If the op has no pattern, these passes have one, to take as an example."""
    expected_failures: tuple[ExpectedFailure, ...] = ()
