"""Packs steps, diffs and origins into the data that the scripts of a page read."""
