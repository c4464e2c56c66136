"""Builders, servers and simulated data that several test modules share."""
