"""Reads a checkout of torch-mlir, to say where the fix for a blocker goes. None of it is run."""
