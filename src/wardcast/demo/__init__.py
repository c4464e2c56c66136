"""A workspace of simulated data."""
