"""Exported programs as `.pt2` files that load without the script that made them."""

from mlirinspect.pytorch.saved.loading import load_saved

__all__ = ["load_saved"]
