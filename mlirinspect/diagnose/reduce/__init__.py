"""Shrinks IR for as long as it still shows a failure."""
