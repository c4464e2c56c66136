"""Parsers for dates, times, numbers and headers."""
