"""A Gaussian process around a growth curve."""
