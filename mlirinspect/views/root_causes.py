"""The root causes of a run, worded once."""

import re
from collections.abc import Sequence

from mlirinspect.records.blocker import Blocker
from mlirinspect.records.findings import Findings
from mlirinspect.records.root_cause import RootCause
from mlirinspect.wording import counted, joined

_UNUSUAL_TYPE = re.compile(r"\?|[,x](b?f16|f64|[su]?i8|s?i16|complex)\b")


def may_have_root_cause(blocker: Blocker) -> bool:
    """Guess from the blocker alone. The guess only decides how early the blocker is printed."""
    is_signature = blocker.op == "func.func"
    return is_signature or bool(blocker.conditions or _UNUSUAL_TYPE.search(blocker.types))


def description(cause: RootCause, blockers: Sequence[Blocker]) -> str:
    """Word a cause, as in "dimension 1 of x is dynamic; with 128 there, the model lowers"."""
    tried = f"{cause.finding}; with {cause.removal}"
    if cause.lowers:
        return f"{tried}, the model lowers"
    titles = [each.title for each in blockers]
    gone = joined(titles if len(titles) < 3 else [titles[0], f"{len(titles) - 1} more"])
    return f"{tried}, the model gets past {gone}, but still fails"


def descriptions(findings: Findings) -> tuple[str, ...]:
    return tuple(
        description(cause, [findings.blockers[index] for index in indices])
        for cause, indices in findings.root_causes.items()
    )


def heading(findings: Findings) -> str:
    """Count the blockers and their causes, as in "13 blockers, 1 cause"."""
    total, causes = len(findings.blockers), len(findings.root_causes)
    explained = sum(bool(each.root_causes) for each in findings.blockers)
    share = f" for {explained} of them" if explained < total else ""
    return f"{counted(total, 'blocker')}, {counted(causes, 'cause')}{share}"
