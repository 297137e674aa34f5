"""The HTML report: one file that opens from the disk."""

from mlirinspect.report.page import write_report

__all__ = ["write_report"]
