"""Planning tables derived from forecasts: capacity risk, beds needed and scenarios."""
