"""Blame by experiment: propose IR, ask the toolchain, judge by signature."""
