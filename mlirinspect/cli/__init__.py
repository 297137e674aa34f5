"""Arguments in, terminal text out. A file per command."""

from mlirinspect.cli.common.app import main

__all__ = ["main"]
