"""What a diff or a comparison of runs comes to, in a few lines."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from mlirinspect.compare import Count, Diff, RunComparison, StepPair, summarise
from mlirinspect.run import Step
from mlirinspect.views.facts import outcome
from mlirinspect.views.terminal.console import stage_width, text
from mlirinspect.wording import counted

_REWRITES_ABOVE_A_DIFF = 8


def step_title(step: Step) -> str:
    return f"step {step.index} ({step.stage}: {step.title}{', failed' * step.failed})"


def _op_counts(diff: Diff) -> str:
    counts = [f"{count:,} {change}" for change, count in diff.counts.items() if count]
    if counts:
        return f"ops: {', '.join(counts)}"
    return f"no op differs, but {counted(len(diff.changes), 'other line')}" if diff else "no change"


def summary_lines(diff: Diff, *, stat: bool) -> Iterator[Text]:
    summary = summarise(diff)
    yield text((_op_counts(diff), "bold"))
    shown = summary.rewrites if stat else summary.rewrites[:_REWRITES_ABOVE_A_DIFF]
    yield from (text("  ", rewrite.title) for rewrite in shown)
    if left := len(summary.rewrites) - len(shown):
        yield text((f"  and {counted(left, 'other rewrite')}: see --stat", "dim"))
    if stat and diff:
        ops = [count for count in summary.ops if count.before != count.after]
        dialects = (
            summary.dialects if diff.before.syntax.name == diff.after.syntax.name == "mlir" else ()
        )
        width = max((len(count.name) for count in (*ops, *dialects)), default=0) + 7
        yield from _count_table("dialect", dialects, width)
        yield from _count_table("op", ops, width)


def _count_table(title: str, counts: Sequence[Count], width: int) -> Iterator[Text]:
    if counts:
        yield text()
        yield text((f"{title:<{width}}{'before':>8}{'after':>8}{'change':>8}", "bold"))
    for count in counts:
        change = count.after - count.before
        row = f"{count.name:<{width}}{count.before:>8,}{count.after:>8,}"
        yield text(row, (f"{change:>+8,}" if change else "", "green" if change > 0 else "red"))


def comparison_lines(comparison: RunComparison) -> Iterator[Text]:
    for sign, run in (("---", comparison.before), ("+++", comparison.after)):
        yield text(
            (f"{sign} {run.path}", "bold"),
            f"  {outcome(run)}",
            f": {run.failure.brief}" if run.failure else "",
        )
    old, new = comparison.before.manifest.versions, comparison.after.manifest.versions
    for name in sorted(old.keys() & new.keys()):
        if old[name] != new[name]:
            yield text(f"{name}: {old[name]} -> {new[name]}")
    for title, style, blockers in (
        ("fixed", "green", comparison.fixed),
        ("new", "red", comparison.new),
        ("remains", "yellow", comparison.remaining),
        ("not retried", "dim", comparison.unreached),
    ):
        for blocker in blockers:
            where = f" in {blocker.pass_name}" if blocker.pass_name else ""
            details = ", ".join((counted(blocker.count, "place"), *blocker.conditions))
            yield text((f"{title}: ", f"bold {style}"), f"{blocker.title}{where} ({details})")
    agreed = comparison.agreed
    if parting := comparison.parting:
        yield text(
            ("The runs first differ at ", "bold"),
            (step_title(parting.step), "bold"),
            f": {_how(parting)}.",
            f" They agree on the {counted(agreed, 'step')} before it." * bool(agreed),
        )
    else:
        yield text((f"The IR is the same at all {counted(agreed, 'step')}.", "bold"))


def alignment_lines(comparison: RunComparison) -> Iterator[Text]:
    width = max((len(pair.step.title) for pair in comparison.pairs), default=0) + 2
    stages = stage_width(pair.step.stage for pair in comparison.pairs)
    yield text(
        (f" ---  +++  {'stage':<{stages}}{'pass':<{width}}{'--- ops':>8}{'+++ ops':>9}", "bold")
    )
    for pair in comparison.pairs:
        steps = pair.before, pair.after
        numbers = " ".join(f"{step.index if step else '':>4}" for step in steps)
        ops = " ".join(f"{step.ops:>8,}" if step else " " * 8 for step in steps)
        row = f"{numbers}  {pair.step.stage:<{stages}}{pair.step.title:<{width}}{ops}"
        yield text((row.rstrip(), "dim")) if pair.same else text(f"{row}  {_how(pair)}")


def _how(pair: StepPair) -> str:
    before, after = pair.before, pair.after
    if not before or not after:
        return f"only the {'first' if before else 'second'} run has it"
    if before.failed != after.failed:
        return f"it fails only in the {'first' if before.failed else 'second'} run"
    return "the IR differs"
