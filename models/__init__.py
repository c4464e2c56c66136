"""Forecasting models, which map arrays of observations to quantiles."""
