"""`workarounds.py`: how it is written, and how it is tried before it is offered."""
