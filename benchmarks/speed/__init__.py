"""How much time and memory each command takes, against the least that any tool could."""
