"""Finds every op that keeps a module from lowering."""
