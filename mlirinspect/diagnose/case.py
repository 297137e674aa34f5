"""A failure together with the IR and passes that show it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from mlirinspect.ir import roles
from mlirinspect.ir.graph import Graph
from mlirinspect.ir.model import Module, Op
from mlirinspect.records.failure import Failure, Signature
from mlirinspect.records.pipeline import Pass

_QUOTED_OP = re.compile(r"'(\w+\.[\w.]+)'")


@dataclass(frozen=True)
class Case:
    module: Module
    passes: tuple[Pass, ...]
    """The last of the passes is the one that fails."""
    failure: Failure
    culprit_id: int = -1

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.module)

    @property
    def culprit(self) -> Op:
        return self.graph.ops.get(self.culprit_id, self.module.root)

    def blaming_likeliest(self) -> "Case":
        """Where all ops are needed, blame the one that the error names, or else the last."""
        graph = self.graph
        named = _QUOTED_OP.findall(self.failure.message)[:1]
        suspects = (
            graph.work or graph.literals or graph.globals or graph.functions or [self.module.root]
        )
        culprit = max(reversed(suspects), key=lambda op: op.name in named)
        return replace(self, culprit_id=culprit.id)


def same_failure(failure: Failure | None, wanted: Failure) -> bool:
    return failure is not None and failure.signature == wanted.signature


def same_failure_ignoring_glue(failure: Failure | None, wanted: Failure) -> bool:
    """Compare two failures, but let their messages name any constant or cast.

    An op that no pass converts is reported through the first of its constants, and which comes
    first depends on the rest of the function.
    """
    return failure is not None and _loosely(failure.signature) == _loosely(wanted.signature)


def _loosely(signature: Signature) -> Signature:
    cause = _QUOTED_OP.sub(lambda op: "'glue'" if roles.is_glue(op[1]) else op[0], signature.cause)
    return replace(signature, cause=cause)
