"""`--help`: what each command does, and its options under headings."""

from collections import defaultdict
from typing import Any

import click

SUMMARIES = {
    "record": "Run your script unchanged, and make a run of each call of torch-mlir in it.",
    "lower": "Capture every pass; on failure, pin and reduce; write the report.",
    "check": "Run the lowered model, compare it with PyTorch or ONNX, and pin wrong values.",
    "fix": "Find workarounds that get a model through, and prove them.",
    "emit": "Write a step of a run with its weights, for the next tool.",
    "pin": "List every blocker, each with its line of Python.",
    "reduce": "Write each blocker's smallest repros: IR, a script, a lit test, a bug report.",
    "bisect": "Find which passes a failure needs, or which release brought it.",
    "replay": "Say which of a run's repros still fail.",
    "show": "Print a run's steps, the IR of one step, or what became of an op.",
    "diff": "Show what a pass did, or how two steps, runs or IR files differ.",
    "report": "Write a run's HTML report again, from the run alone.",
    "sweep": "Lower many models, rank their blockers, and compare with a baseline.",
    "doctor": "Print the versions and what each toolchain can run, and try a tiny lowering.",
}
"""The help lists the commands from this table, and so loads none of their files."""


class PanelOption(click.Option):
    def __init__(self, *arguments: Any, panel: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.panel = panel


class PanelCommand(click.Command):
    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(SUMMARIES[str(self.name)])
        if self.help:
            super().format_help_text(ctx, formatter)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        panels: dict[str, list[tuple[str, str]]] = defaultdict(list, Options=[])
        for each in self.get_params(ctx):
            if isinstance(each, click.Option) and (record := each.get_help_record(ctx)):
                panels[getattr(each, "panel", "Options")].append(record)
        for title, records in panels.items():
            with formatter.section(title):
                formatter.write_dl(records)
