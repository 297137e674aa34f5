"""The HTML pages: each is one file that opens from the disk. docs/report.md describes them."""

from mlirinspect.views.html.comparison import write_comparison
from mlirinspect.views.html.page import render_report
from mlirinspect.views.html.steps.background import BackgroundPacker

__all__ = ["BackgroundPacker", "render_report", "write_comparison"]
