"""From stored values to scored forecasts: the panel, the engine and the forecast history."""
