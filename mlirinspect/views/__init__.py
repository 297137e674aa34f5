"""The facts of a run, worded once, and their layouts: terminal, JSON, HTML and bug report."""
