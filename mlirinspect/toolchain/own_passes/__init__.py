"""Steps of a pipeline that are written in Python, because MLIR has no pass for their job."""
