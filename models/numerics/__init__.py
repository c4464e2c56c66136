"""Numerical building blocks that several models share."""
