"""Effects of drivers that are known ahead."""
