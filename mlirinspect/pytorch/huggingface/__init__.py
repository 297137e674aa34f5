"""Builds Hugging Face models, with example inputs."""
