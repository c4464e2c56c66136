"""The model for horizons beyond six weeks. `forecast.py` lists its steps."""
