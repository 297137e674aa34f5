"""Turns the imported graph into the nested layers of the Model view, and lays them out."""
