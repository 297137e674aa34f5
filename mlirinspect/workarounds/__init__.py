"""Finds workarounds for the ops that fail, and proves them. Its modules load torch."""
