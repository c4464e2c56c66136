"""File formats, from bytes to sheets of text."""
