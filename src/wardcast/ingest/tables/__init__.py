"""Tables of counts, from sheets of text to typed rows."""
