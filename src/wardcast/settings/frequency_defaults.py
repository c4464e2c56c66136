"""Defaults and limits that depend on the frequency. Calendar constants are in `TimeIndex`."""

from dataclasses import dataclass

from wardcast.core.time_index import PERIODS, SUBDAILY, Frequency


@dataclass(frozen=True)
class FrequencyDefaults:
    # The default of a job's `horizon`, in periods.
    horizon: int
    max_horizon: int
    # The default of a source's `stale_after`, in days.
    stale_after: int
    # The longest time span that a source may cover.
    max_span_years: int
    # The number of backtests in a job's first run.
    initial_backtests: int
    # The number of recent periods of each series that the report can draw.
    report_periods: int
    # The maximum age of the earlier forecasts from which a combiner learns.
    history_days: int
    # The number of earlier data versions in a panel, and the number of periods in each.
    vintage_count: int
    vintage_periods: int


FREQUENCY_DEFAULTS: dict[Frequency, FrequencyDefaults] = {
    **{
        name: FrequencyDefaults(
            horizon=2 * PERIODS[name].cycle, stale_after=2, max_span_years=20, initial_backtests=3,
            report_periods=14 * PERIODS[name].cycle, history_days=28, vintage_count=0,
            vintage_periods=1, max_horizon=42 * PERIODS[name].cycle,
        )
        for name in SUBDAILY
    },
    "day": FrequencyDefaults(
        horizon=14, stale_after=21, max_span_years=50, initial_backtests=3, report_periods=120,
        history_days=365, vintage_count=28, vintage_periods=49, max_horizon=730,
    ),
    "week": FrequencyDefaults(
        horizon=4, stale_after=42, max_span_years=100, initial_backtests=4, report_periods=104,
        history_days=52 * 7, vintage_count=26, vintage_periods=34, max_horizon=120,
    ),
    "month": FrequencyDefaults(
        horizon=3, stale_after=125, max_span_years=100, initial_backtests=6, report_periods=48,
        history_days=3 * 366, vintage_count=12, vintage_periods=18, max_horizon=120,
    ),
}  # fmt: skip
