"""The HTML pages: each is one file that opens from the disk. docs/report.md describes them."""

from mlirinspect.report.comparison import write_comparison
from mlirinspect.report.draft import Draft
from mlirinspect.report.page import write_report

__all__ = ["Draft", "write_comparison", "write_report"]
