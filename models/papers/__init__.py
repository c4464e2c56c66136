"""The models of the three published studies."""
