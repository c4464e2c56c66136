"""Prefect tasks: thin wrappers that the flows call."""
