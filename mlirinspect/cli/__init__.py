"""Arguments in, terminal text out. A file per command."""

from mlirinspect.cli.app import main

__all__ = ["main"]
