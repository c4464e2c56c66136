"""Distributed-lag models, by least squares and by machine learning."""
