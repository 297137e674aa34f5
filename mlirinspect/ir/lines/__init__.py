"""Reads any printed IR line by line, quickly and tolerantly, for diffs and views."""
