"""Lines of text for a terminal or a log."""
