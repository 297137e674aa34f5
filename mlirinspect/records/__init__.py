"""Frozen data that every part shares: failures, blockers, origins, options and pipelines."""
