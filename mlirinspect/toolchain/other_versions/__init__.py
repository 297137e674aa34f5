"""Provides other versions of a compiler, from its releases or its commits, for `bisect`."""
