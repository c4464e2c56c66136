"""Read-only queries on a user's database."""
