"""A network that is trained once, on simulated series only, and ships with the package."""
