"""Repros for a compiler's driver, such as `iree-compile`, which replay with its own tools."""
