"""Finds the properties of a source that its blockers share. `search.py` explains how."""
