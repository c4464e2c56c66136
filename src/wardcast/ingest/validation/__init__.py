"""Validation of typed rows, and their aggregation."""
