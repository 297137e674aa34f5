"""A lineage as terminal lines."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.text import Text

from mlirinspect.compare import Lineage, TracedOp, TracedStep
from mlirinspect.records.origin import Origin
from mlirinspect.views.terminal.console import stage_width, text
from mlirinspect.views.terminal.diff_text import step_title
from mlirinspect.wording import counted, in_layer

_MOST_ORIGINS = 12
_MOST_OP_NAMES = 5


def lineage_lines(lineage: Lineage) -> Iterator[Text]:
    if selected := lineage.selected:
        yield text((f"{counted(len(selected.ops), 'op')} at {step_title(selected.step)}", "bold"))
        yield from _selected_lines(selected.ops)
    else:
        yield text((counted(len(lineage.origins), "origin"), "bold"))
        yield from _origin_lines(lineage.origins[:_MOST_ORIGINS], "  ")
        if len(lineage.origins) > _MOST_ORIGINS:
            yield text((f"  and {len(lineage.origins) - _MOST_ORIGINS:,} more: see --json", "dim"))
    if lineage.origins:
        yield text()
        yield from _step_table(lineage.steps)


def _selected_lines(ops: Sequence[TracedOp]) -> Iterator[Text]:
    for (origins, recovered), group in groupby(ops, lambda op: (op.origins, op.recovered)):
        yield from (text((f"{op.line:>6}  ", "dim"), op.text) for op in group)
        yield from _origin_lines(origins, " " * 10 + ("recovered: from " if recovered else "from "))
        if not origins:
            yield text((" " * 10 + "origin unknown", "yellow"))


def _origin_lines(origins: Sequence[Origin], prefix: str) -> Iterator[Text]:
    for origin in origins:
        yield text(
            prefix,
            (origin.title, "bold blue"),
            f" at {origin.position}",
            (in_layer(origin.module), "cyan"),
            (f" (origin:{origin.id})", "dim"),
            f": {origin.source}" if origin.source else "",
        )


def _step_table(steps: Sequence[TracedStep]) -> Iterator[Text]:
    """Tabulate the steps at which the ops became others."""
    turns = [next(same) for _, same in groupby(steps, lambda each: each.op_counts)]
    width = max(len(each.step.title) for each in turns) + 2
    stages = stage_width(each.step.stage for each in turns)
    yield text((f"step  {'stage':<{stages}}{'pass':<{width}}ops", "bold"))
    for each in turns:
        step, counts = each.step, [f"{n:,} x {op}" for op, n in each.op_counts.items()]
        if len(counts) > _MOST_OP_NAMES:
            counts[_MOST_OP_NAMES - 1 :] = [f"... {len(each.ops):,} in all"]
        nothing = "none: erased, or merged into other ops"
        if step.suffix != ".mlir":
            nothing = "unknown: origins end with MLIR"
        row = f"{step.index:>4}  {step.stage:<{stages}}{step.title:<{width}}"
        yield text(row, ", ".join(counts) or (nothing, "dim"))
