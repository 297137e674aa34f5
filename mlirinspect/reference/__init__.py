"""What a compiled model is held to: its inputs, the values that it should give, and how nearly."""
