"""Reads and writes of the store's tables, one module for each group of tables."""
