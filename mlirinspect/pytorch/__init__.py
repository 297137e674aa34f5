"""Export, import, weights and eager values. No other part imports torch or transformers."""
