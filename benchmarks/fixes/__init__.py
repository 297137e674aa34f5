"""How many ops and models `fix` gets through, and whether its results can be refuted."""
