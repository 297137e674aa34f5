"""The user's own `mlir-opt`-like program."""
