"""Wrong values: compare the compiled model with PyTorch, and find the op and stage at fault.

Every experiment has one form. Some ops are cut out, compiled, and run on PyTorch's values;
PyTorch then computes the rest of the model from their results.
"""
