"""Prefect's server: its process, environment, artifacts and crash recovery."""
