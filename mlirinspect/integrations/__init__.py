"""Records the calls that a script, a test or a notebook makes to torch-mlir, as runs."""
