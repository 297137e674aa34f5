"""Compiles IR with MLIR's ExecutionEngine, and runs it."""
