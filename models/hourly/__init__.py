"""The model for periods shorter than a day. `pipeline.py` lists its steps."""
