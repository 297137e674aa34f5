"""What runs in the user's process. It runs no pass of its own, and leaves calls in a spool."""
