"""Searches over the passes, the steps and the prefixes of a model."""
