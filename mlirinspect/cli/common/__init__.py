"""What the commands share: the application, the options, and how a command ends."""
