"""How a lowering stopped, and what stays equal about that while the IR shrinks."""

import re
from dataclasses import dataclass
from enum import StrEnum

from mlirinspect.records.origin import Frame
from mlirinspect.wording import first_line

JIT_STAGE, EXECUTION_STAGE = "jit", "execution"
"""A model that has lowered can still fail in these stages, once it is run."""


class Kind(StrEnum):
    IMPORT = "import"
    LEGALIZE = "legalize"
    VERIFY = "verify"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    MISMATCH = "mismatch"
    LEFTOVER = "leftover"

    @property
    def is_runaway(self) -> bool:
        """A pass that never ends meets either limit, whichever comes first."""
        return self in (Kind.TIMEOUT, Kind.MEMORY)

    @property
    def ends_process(self) -> bool:
        return self is Kind.CRASH or self.is_runaway


@dataclass(frozen=True)
class Diagnostic:
    """One error, warning or remark of the compiler."""

    severity: str
    message: str
    location: str = ""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Signature:
    """A failure without its particulars. Whoever shrinks the IR holds the culprit op fixed."""

    kind: Kind
    pass_name: str | None
    cause: str
    """The cause is the normalised first error, or the signal."""


@dataclass(frozen=True)
class Failure:
    """How the process ended decides the kind; after that, the first error does."""

    kind: Kind
    message: str
    stage: str = "torch"
    pass_name: str | None = None
    location: str = ""
    """The compiler says that the error is here. That is a hint, and often a wrong one."""
    signal: str | None = None
    detail: str = ""
    """The detail is the last output of a dead process, or the rest of a Python error."""
    frames: tuple[Frame, ...] = ()
    """An import failure has the user's lines of Python, innermost first."""
    error_before: str = ""
    """The compiler printed this error first, before it crashed or was stopped."""
    cause: str = ""
    """For an import failure of a known kind, this says in plain words what is wrong."""
    remedy: str = ""
    """The remedy says what to change in the model to get past the failure."""
    has_graph: bool = False
    """The export went well, and it was the importer that refused its graph."""
    surfaces_as: "Failure | None" = None
    """If the pass succeeds but makes an impossible op, this is how a later pass fails on it."""
    dispatch: str = ""
    """If the compiler splits a model into dispatches, the pass failed on this one."""

    @property
    def brief(self) -> str:
        """Return the message without the op that a compiler embeds in it."""
        return self.message if self.kind is Kind.IMPORT else headline(self.message)

    @property
    def signature(self) -> Signature:
        if self.surfaces_as:
            return self.surfaces_as.signature
        if self.kind.is_runaway:
            return Signature(Kind.TIMEOUT, self.pass_name, "")
        if self.kind is Kind.CRASH:
            return Signature(self.kind, self.pass_name, self.signal or "")
        return Signature(self.kind, self.pass_name, normalise(self.message))


_EMBEDDED_OP = re.compile(r':?\s+(?:%[^=]+= )?"\w+\.[\w.]+"\(.*', re.DOTALL)
_PARTICULARS = re.compile(
    r"""%[\w#.$-]+ | @[\w.$-]+            # values and symbols
      | (?<=<)(?:[\d?]+x)+                # the shape in tensor<2x?xf32>
      | \[[-\d?, ]*\]                     # the shape in vtensor<[2,?],f32>, and lists
      | (?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?\b""",
    re.VERBOSE,
)


def headline(message: str) -> str:
    """Shorten a compiler's message to its first line, without the op that it embeds."""
    return first_line(_EMBEDDED_OP.sub("", message))


def normalise(message: str) -> str:
    """Drop the names, shapes and numbers from a message, but keep its ops and element types."""
    return _PARTICULARS.sub("", headline(message))


def kind_of_error(first_error: str, *, from_verifier: bool) -> Kind:
    if from_verifier:
        return Kind.VERIFY
    return Kind.LEGALIZE if "failed to legalize" in first_error else Kind.ERROR
