"""Simulated panels, on which the networks are trained."""
