"""Forecast combination, calibration, sample paths and reconciliation."""
