"""The checks that each download must pass."""
