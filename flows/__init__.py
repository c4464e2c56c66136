"""Prefect flows: the order of a run's stages, and the schedule."""
