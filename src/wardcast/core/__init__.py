"""Code that every layer shares: the time index, revisions, staleness, errors, text and files."""
