"""Why and where a model cannot be exported or imported."""
