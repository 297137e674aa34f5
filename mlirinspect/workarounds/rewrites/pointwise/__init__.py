"""Rewrites of the ops that work on each element alone."""
