"""IREE's runtime, which runs what `iree-compile` makes."""
