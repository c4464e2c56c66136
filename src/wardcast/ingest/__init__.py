"""From a source to stored values: fetch, read, validate and load."""
