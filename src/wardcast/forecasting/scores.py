"""Scores of quantile forecasts."""

import numpy as np
import polars as pl

from wardcast.models.contract import LEVELS, Floats
from wardcast.models.numerics.loss import compute_pinball_loss


def compute_wis(observed: Floats, quantiles: Floats, levels: Floats = LEVELS) -> Floats:
    """Return the weighted interval score: twice the mean pinball loss. Lower is better.

    `observed` is (N,), `quantiles` is (N, Q) and `levels` is (Q,).
    """
    return np.asarray(2 * compute_pinball_loss(quantiles - observed[:, None], levels).mean(axis=1))


def compute_log_wis(observed: Floats, quantiles: Floats, levels: Floats = LEVELS) -> Floats:
    """Return `compute_wis` after log(1 + x), or NaN where `observed` is negative."""
    log_observed = np.log1p(np.where(observed < 0, np.nan, observed))
    return compute_wis(log_observed, np.log1p(np.maximum(quantiles, 0)), levels)


def add_scores(rows: pl.DataFrame, levels: Floats = LEVELS) -> pl.DataFrame:
    """Replace the `quantiles` column of `rows` with median, wis, log_wis, in_50 and in_95.

    `rows` must have `observed`. A column that needs a level missing from `levels` is null.
    """
    observed, quantiles = rows["observed"].to_numpy(), rows["quantiles"].to_numpy()

    def get_quantile(level: float) -> pl.Expr:
        indices = np.flatnonzero(np.isclose(levels, level))
        return (
            pl.col("quantiles").arr.get(int(indices[0]))
            if len(indices)
            else pl.lit(None, pl.Float64)
        )

    log_wis = compute_log_wis(observed, quantiles, levels)
    return rows.with_columns(
        median=get_quantile(0.5),
        wis=compute_wis(observed, quantiles, levels),
        log_wis=pl.Series(log_wis, nan_to_null=True),
        in_50=pl.col("observed").is_between(get_quantile(0.25), get_quantile(0.75)),
        in_95=pl.col("observed").is_between(get_quantile(0.025), get_quantile(0.975)),
    ).drop("quantiles")
