"""Preprocessing parameters that are tuned per frequency. Lengths are in periods."""

from dataclasses import dataclass

from wardcast.core.time_index import Frequency


@dataclass(frozen=True)
class PreprocessConfig:
    # The number of latest periods that are corrected for late reports.
    revision_depth: int
    # An outlier differs from its neighbours by at least this factor.
    outlier_factor: float
    # For how long a surprising value stays ambiguous, and the earlier window for typical changes.
    recent_periods: int
    change_window: int
    # The numbers of trailing zeros that make a shutdown likely, and certain.
    shutdown_zeros: tuple[int, int]
    # The evidence that makes a closed weekday or month certain: three weeks or two years of large
    # counts. None disables the search for cyclic closures.
    closure_evidence: float | None
    # The minimum size and count of a recurring peak. The monthly models forecast a moderate yearly
    # pattern better by themselves.
    peak_factor: float
    peak_occurrences: int
    # The moving average that detrends a series for calendar effects. Days use the weekly cycle.
    detrend_window: int
    # The number of lags in a covariate's response, and the window for the local level.
    covariate_lags: int
    level_window: int
    # A missing covariate value is imputed with the mean anomaly of this many earlier values.
    imputation_window: int


CONFIGS: dict[Frequency, PreprocessConfig] = {
    "day": PreprocessConfig(
        revision_depth=14,
        outlier_factor=1.5,
        recent_periods=5,
        change_window=56,
        shutdown_zeros=(3, 14),
        closure_evidence=9.0,
        peak_factor=1.2,
        peak_occurrences=5,
        detrend_window=7,
        covariate_lags=29,
        level_window=29,
        imputation_window=56,
    ),
    "week": PreprocessConfig(
        revision_depth=6,
        outlier_factor=2.5,
        recent_periods=3,
        change_window=26,
        shutdown_zeros=(2, 4),
        closure_evidence=None,
        peak_factor=1.2,
        peak_occurrences=5,
        detrend_window=5,
        covariate_lags=6,
        level_window=9,
        imputation_window=8,
    ),
    "month": PreprocessConfig(
        revision_depth=4,
        outlier_factor=2.5,
        recent_periods=3,
        change_window=24,
        shutdown_zeros=(2, 3),
        closure_evidence=6.0,
        peak_factor=1.5,
        peak_occurrences=3,
        detrend_window=3,
        covariate_lags=3,
        level_window=5,
        imputation_window=6,
    ),
}
