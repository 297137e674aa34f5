"""Dispatch modes that make PyTorch round, choose or refuse otherwise while a model runs."""
