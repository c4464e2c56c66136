"""The review of last month: published forecasts against outcomes and the spreadsheet rule."""

from pathlib import Path

import polars as pl

from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection
from wardcast.warehouse.repositories.result_cache import fetch_history_frame

SPREADSHEET_RULE = "weekday_mean"
REVIEW_DAYS = 30
DESCRIPTION = (
    f"The forecasts for the last {REVIEW_DAYS} days against what happened, in each metric's own "
    "unit, beside the spreadsheet rule."
)
COLUMN_MEANINGS = {
    "first_date": "The first date that is reviewed.",
    "last_date": "The last date that has an outcome.",
    "forecasts": "The number of forecasts that covered any of those dates.",
    "backtests": "How many of them were made later as a test, from the data up to their day.",
    "mean_observed": "The average outcome.",
    "mean_forecast": "The average published median, with any adjustments.",
    "mean_miss": "The average distance between the published median and the outcome.",
    "rule_mean_miss": "The same for the spreadsheet rule (weekday_mean), on the same targets.",
    "adjusted_targets": "The number of forecast values that an adjustment changed.",
    "adjusted_mean_miss": "The average miss on those values.",
    "unadjusted_mean_miss": "What that miss would have been with no adjustment.",
}


def fetch_review(db: Connection, cache: Path | None = None) -> pl.DataFrame:
    """Return one row per series that has a scored forecast in the last `REVIEW_DAYS` days."""
    parameters = {"rule": SPREADSHEET_RULE, "days": REVIEW_DAYS}
    return fetch_history_frame(db, cache, "review", load_query("report/review"), parameters)
