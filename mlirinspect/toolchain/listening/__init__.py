"""Which rewrite patterns a compiler tries on which ops, and what they say when they decline."""
