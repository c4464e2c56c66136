"""Monthly models with daily and weekly drivers."""
