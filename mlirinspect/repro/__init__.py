"""A blocker's folder: the IR, a lit test and a Python script, each replayed first."""
