"""The items of the IR view's list. step-view.js reads their fields by name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from mlirinspect.ir.lines.listing import Listing, Origins
from mlirinspect.records.failure import Diagnostic, headline
from mlirinspect.records.origin import ids_in
from mlirinspect.run import Run, Step
from mlirinspect.views.facts import ir_after_failure
from mlirinspect.views.html.formats import duration
from mlirinspect.views.html.privacy import Censor
from mlirinspect.views.html.stages import is_quiet, leaves_ops
from mlirinspect.views.html.steps.packing import Json
from mlirinspect.wording import counted

_OP_IN_MESSAGE = re.compile(r"""['"](\w+\.[\w.]+)['"]""")


@dataclass(frozen=True)
class Caption:
    """What stands above a diff that is not simply its step's."""

    title: str
    facts: str
    remarks: list[str]


@dataclass(frozen=True)
class Base:
    """An earlier snapshot that a step can be compared with."""

    id: int
    label: str
    snapshot: Json
    diff: str
    caption: Caption | None = None


@dataclass(frozen=True)
class Note:
    severity: str
    headline: str
    detail: str
    line: int | None


@dataclass
class Entry:
    id: int
    numbers: dict[str, int | None]
    """This has the entry's step in each run, by the heading of that run's column in the list."""
    stage: str
    title: str
    pass_text: str
    facts: str
    file: str
    snapshot: Json
    changed: bool
    failed: bool
    quiet: bool
    growth: int = 0
    ends_stage: bool = False
    opens_as_diff: bool = False
    bases: list[Base] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def entry_of(step: Step, snapshot: Json, censor: Censor) -> Entry:
    facts = [f"step {step.index}", counted(step.ops, "op")]
    if step.pass_name and step.seconds:
        facts.append(duration(step.seconds))
    return Entry(
        id=step.index,
        numbers={"step": step.index},
        stage=step.stage,
        title=censor(step.title),
        pass_text=censor(step.pass_text or "") if step.pass_text != step.title else "",
        facts=" · ".join(facts),
        file=f"{step.index}-{censor(step.title)}{step.suffix}",
        snapshot=snapshot,
        changed=step.changed,
        failed=step.failed,
        quiet=is_quiet(step),
    )


def remarks_of(run: Run, step: Step) -> list[str]:
    remarks = []
    if step.diagnostics_dropped:
        remarks.append(f"The run did not keep {counted(step.diagnostics_dropped, 'more message')}.")
    if leaves_ops(run, step):
        remarks.append("The stage ends here, with ops that none of its passes lowers.")
    elif step.failed and step.index:
        remarks.append(f"The pass failed. This is {ir_after_failure(step)}.")
    elif not step.changed:
        remarks.append("The pass changed nothing.")
    return remarks


def notes_of(
    step: Step, listing: Listing, origins: Sequence[Origins], censor: Censor
) -> list[Note]:
    notes = []
    for each in step.diagnostics:
        brief = headline(each.message)
        detail = "\n".join([each.message] * (each.message != brief) + list(each.notes))
        line = _line_of(each, listing, origins)
        notes.append(Note(each.severity, censor(brief), censor(detail), line))
    return notes


def _line_of(diagnostic: Diagnostic, listing: Listing, origins: Sequence[Origins]) -> int | None:
    """Find the op that has the diagnostic's origin or, among several, the one that it names."""
    ids = set(ids_in(diagnostic.location))
    named = _OP_IN_MESSAGE.search(diagnostic.message)
    name = named[1] if named else None
    if not ids:
        is_alone = name and listing.op_counts.get(name) == 1
        return listing.ops.index(name) if is_alone else None
    lines = [at for at, op in enumerate(listing.ops) if op and not ids.isdisjoint(origins[at])]
    return next((at for at in lines if listing.ops[at] == name), lines[-1] if lines else None)
