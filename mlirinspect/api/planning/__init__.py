"""Decides what a lowering runs: which passes, from which stage, and on which part of a file."""
