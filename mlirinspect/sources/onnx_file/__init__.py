"""ONNX models, as a source. No torch is needed, and only `source.py` loads without onnx."""
