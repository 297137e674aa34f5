"""What single ops of other dialects compute. Those of PyTorch are in `pytorch/interpreter.py`."""
