"""A run as the output of a notebook's cell: the terminal's verdict, with its colours."""

import io

from rich.console import Console

from mlirinspect.run import Run
from mlirinspect.views.terminal.verdict import verdict_with_notes

_HTML = '<pre style="white-space:pre-wrap;line-height:1.3">{code}</pre>'


def mime_bundle(run: Run) -> dict[str, str]:
    verdict = verdict_with_notes(run)
    console = Console(file=io.StringIO(), record=True, force_jupyter=False, soft_wrap=True)
    console.print(verdict)
    html = console.export_html(code_format=_HTML, inline_styles=True)
    return {"text/plain": verdict.plain, "text/html": html}
