"""The DuckDB store that the service writes, and the snapshots of it that users read."""
