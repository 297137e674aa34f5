"""How often the failing op, its line, its reason and its repro are right."""
