"""What `--json` prints. Fields may be added, never renamed or removed."""
