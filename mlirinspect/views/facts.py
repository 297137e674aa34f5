"""The facts of a run, worded once. The terminal, the report and issue.md only lay them out."""

from collections.abc import Iterator
from typing import NamedTuple

from mlirinspect.records.blocker import Blocker
from mlirinspect.records.failure import EXECUTION_STAGE, JIT_STAGE, Failure, Kind, headline
from mlirinspect.records.pipeline import LOG_STAGE, SOURCE_STAGE
from mlirinspect.run import Run, Step
from mlirinspect.views.import_facts import cause_and_remedy
from mlirinspect.views.upstream_facts import cpp_lines, example_lines, expected_failure_lines
from mlirinspect.wording import counted

_VERBS = {
    Kind.CRASH: "crashes",
    Kind.TIMEOUT: "runs out of time",
    Kind.MEMORY: "runs out of memory",
    Kind.MISMATCH: "gives wrong values",
    Kind.IMPORT: "cannot be imported",
}


class Statement(NamedTuple):
    """A labelled sentence in parts, so that a layout may stress the verb.

    With the label `failed`, the parts may be "t5-small", "fails in" and "tosa-to-linalg".
    """

    label: str
    subject: str
    verb: str
    rest: str = ""

    def __str__(self) -> str:
        return f"{self.subject} {self.verb} {self.rest}".strip()


class Fact(NamedTuple):
    label: str
    lines: tuple[str, ...]
    is_code: bool = False


def outcome(run: Run) -> Statement:
    last = run.steps[-1] if run.steps else None
    if run.status == "incomplete":
        when = f"after step {last.index}, {last.title}" if last else "before its first step"
        return Statement("incomplete", run.name, "was cut short", when)
    if run.failure:
        subject = f"{run.name} lowers, but" if run.check else run.name
        verb, rest = _what_happened(run.failure)
        dispatch = f", on {run.failure.dispatch}" if run.failure.dispatch else ""
        return Statement("failed", subject, verb, rest + dispatch)
    if run.status == "unproved":
        return Statement("unproved", run.name, "lowers, but", "; ".join(run.manifest.unproved))
    if run.blockers:
        return Statement("reduced", run.name, "is reduced", "to what your test needs")
    if run.fix and run.fix.workarounds and last:
        verb = f"matches {run.check.reference}" if run.check else f"lowers to {last.stage}"
        count = counted(len(run.fix.workarounds), "workaround")
        served = f", for {sizes.served}" if (sizes := run.manifest.sizes) else ""
        return Statement("fixed", run.name, verb, f"with {count}{served}")
    if run.check:
        return Statement("matched", run.name, f"matches {run.check.reference}")
    if last and not last.index and last.stage != LOG_STAGE:
        return Statement("lowered", run.name, "is at", f"the stage {last.stage}, and no pass ran")
    if (reached := run.manifest.reached) == SOURCE_STAGE:
        return Statement("lowered", run.name, "is imported", "and no pass ran")
    if reached:
        return Statement("lowered", run.name, "lowers", f"to {reached}")
    if not last or last.stage == LOG_STAGE:
        return Statement(
            "lowered", run.name, "shows no error", f"in {counted(len(run.steps), 'step')}"
        )
    return Statement("lowered", run.name, "lowers", f"to {last.stage}")


def ir_after_failure(step: Step) -> str:
    """Say which IR the step of a failed pass holds."""
    if step.changed:
        return "the broken IR that it left"
    # A log may have only the dump after the failure, which is then step 0 as well.
    return "the last IR that the log shows" if step.stage == LOG_STAGE else "the IR that went in"


def blocker_title(blocker: Blocker) -> Statement:
    if blocker.kind is Kind.ERROR and blocker.failure.message.startswith("the test holds"):
        return Statement("reduced", blocker.op, "is what your test needs")
    return Statement(f"error[{blocker.kind}]", blocker.title, *_what_happened(blocker.failure))


def _what_happened(failure: Failure) -> tuple[str, str]:
    verb = _VERBS.get(failure.kind, "fails")
    if failure.stage in (JIT_STAGE, EXECUTION_STAGE):
        return verb, "in LLVM's JIT compiler" if failure.stage == JIT_STAGE else "as compiled code"
    if failure.kind is Kind.LEFTOVER:
        return "is not fully lowered", f"by the stage {failure.stage}"
    when = "after" if failure.kind is Kind.MISMATCH else "in"
    return verb, f"{when} {failure.pass_name}" if failure.pass_name else ""


def culprit_facts(blocker: Blocker) -> list[Fact]:
    """List the facts that are known as soon as the culprit is."""
    imported_as = ", ".join(dict.fromkeys(origin.title for origin in blocker.origins))
    cause, remedy = cause_and_remedy(blocker)
    return _known(
        Fact("cause", (cause,)),
        Fact("remedy", (remedy,)),
        Fact("origin", (imported_as * (imported_as != blocker.title),), is_code=True),
        Fact("types", (blocker.types,), is_code=True),
        Fact("only with", (", ".join(blocker.together_with),), is_code=True),
        Fact("said first", (headline(blocker.failure.error_before),), is_code=True),
    )


def finding_facts(blocker: Blocker) -> list[Fact]:
    """List the facts that were learnt after the culprit was known."""
    yes, no = ("is right", "is wrong too") if blocker.mismatch else ("lowers it", "fails too")
    others = (f"{name} {yes if good else no}" for name, good in blocker.other_pipelines.items())
    upstream, dispatch = blocker.upstream, blocker.failure.dispatch
    return _known(
        Fact("reason", reason_lines(blocker)),
        Fact("C++", cpp_lines(blocker.reasons, upstream)),
        Fact("examples", example_lines(upstream)),
        Fact("checkout", upstream.caveats if upstream else ()),
        Fact("dispatch", (dispatch and f"{dispatch}, in the repro",)),
        Fact("made by", (", then ".join(blocker.made_by),)),
        Fact("places", (_places(blocker),)),
        Fact("root cause", tuple(each.finding for each in blocker.root_causes)),
        Fact("when", (", ".join(blocker.conditions),)),
        *_mismatch_facts(blocker),
        Fact("fed by", tuple(f"{op}, itself a blocker" for op in blocker.fed_by)),
        Fact("variants", blocker.explanation),
        Fact("pipelines", (", ".join(others),)),
        Fact("xfails", expected_failure_lines(upstream)),
        Fact("note", blocker.notes),
    )


def reason_lines(blocker: Blocker) -> tuple[str, ...]:
    """Say why the compiler refused: a line for each pattern that declined, or that none exists."""
    if blocker.reasons == ():
        why = f"the stage {blocker.failure.stage} has no lowering for it"
        if blocker.op == "torch.operator":
            why = "torch-mlir does not know this operator"
        return (f"no pattern for this op: {why}",)
    return tuple(map(str, blocker.reasons or ()))


def _places(blocker: Blocker) -> str:
    if blocker.ops not in (0, blocker.count):
        return f"{blocker.count:,}, with {counted(blocker.ops, 'failing op')}"
    return f"{blocker.count:,}" if blocker.count > 1 else ""


def _mismatch_facts(blocker: Blocker) -> Iterator[Fact]:
    if not (mismatch := blocker.mismatch):
        return
    yield Fact("values", mismatch.values.worst)
    if later := mismatch.magnified_by:
        yield Fact(
            "grows in", (f"{later.title} at {later.position}; until then the error is small",)
        )
    if len(mismatch.stages) == 1:
        stage = f"{blocker.failure.stage}, in {blocker.pass_name or 'a pass that is undetermined'}"
    else:
        stage = f"undetermined: one of {', '.join(mismatch.stages)}"
    yield Fact("stage", (stage, *mismatch.evidence))


def _known(*facts: Fact) -> list[Fact]:
    return [fact for fact in facts if any(fact.lines)]
