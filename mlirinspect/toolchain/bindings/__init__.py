"""The installed torch-mlir, driven through its Python bindings in a worker."""
