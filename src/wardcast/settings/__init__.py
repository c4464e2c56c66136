"""The tables of `wardcast.toml`, validated on construction."""
