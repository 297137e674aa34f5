"""Says what about a blocker makes the compiler refuse it."""
