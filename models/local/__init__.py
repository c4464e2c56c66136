"""Models fitted to each series, or to one metric's locations."""
