"""Loading of validated rows into the store."""
