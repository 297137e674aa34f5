"""IR and ONNX as PyTorch models, so that one search and one set of rewrites serve them too."""
