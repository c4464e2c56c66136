"""Inference of a source's settings from its content."""
