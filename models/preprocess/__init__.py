"""Transforms applied to series before modelling, and their inverses."""
