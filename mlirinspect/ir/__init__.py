"""The structure of IR text, in pure Python. Types and attributes are opaque text."""
