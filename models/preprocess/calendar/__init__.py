"""Weekday, holiday and yearly effects."""
