"""The HTTP server for the report."""
