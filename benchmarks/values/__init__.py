"""How often `check` accepts wrong values or rejects right ones."""
