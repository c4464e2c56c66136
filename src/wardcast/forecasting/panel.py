"""Build a job's panel as of a date. Only this module cuts off later data to prevent look-ahead."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
import polars as pl

from wardcast.core.errors import UserError
from wardcast.core.period_expressions import to_label_series
from wardcast.core.pivot import pivot_values
from wardcast.core.revisions import (
    has_observed_future,
    is_valid_on,
    select_known_values,
    select_planned_values,
)
from wardcast.core.staleness import is_stale
from wardcast.core.time_index import (
    DAY,
    PERIODS,
    Frequency,
    Moment,
    TimeIndex,
    is_nested,
    to_source_moment,
)
from wardcast.forecasting.cumulative_cleaning import drop_entry_errors, remove_decreases
from wardcast.forecasting.hierarchy import add_total_traits, find_total_rows
from wardcast.forecasting.resampling import Resampler
from wardcast.forecasting.shares import infer_ceilings
from wardcast.models.contract import ELAPSED_HOURS, Bools, Floats, Ints, Panel, SeriesSet, Traits
from wardcast.models.registry import LEAD_MODEL
from wardcast.settings.adjustment import Adjustment
from wardcast.settings.config import Settings
from wardcast.settings.frequency_defaults import FREQUENCY_DEFAULTS
from wardcast.settings.job import Job, Weekday

OBSERVED_DRIVER_FLAG = "no forecast of {} is stored for this date, so it saw later values"


@dataclass(frozen=True, eq=False)
class Origin:
    """A job as of one date: its panel, and metadata that models do not see."""

    as_of: Moment
    panel: Panel
    # By row: the flag of each stale series. Its forecast starts after its last value.
    stale: dict[int, str]
    # By row: flags to show beside every model's forecast.
    flags: dict[int, str]
    has_real_revisions: bool
    lead_model: str = LEAD_MODEL
    # By row of a total: the rows of its parts.
    totals: Mapping[int, Ints] = field(default_factory=dict)
    # By name. They apply to live forecasts only.
    adjustments: Mapping[str, Adjustment] = field(default_factory=dict)

    def exclude_rows(self, rows: Sequence[int]) -> Origin:
        """Return a copy in which the series in `rows` are used for training but not forecast."""
        steps = self.panel.steps.copy()
        steps[list(rows)] = 0
        return replace(self, panel=replace(self.panel, steps=steps))


class PanelBuilder:
    """Builds the panel of one job as of any date.

    Args:
        versions: By metric, a frame of location, date, value, as_of and replaced_on.
        elapsed_stays: Metric, location, date and then one count for each of `ELAPSED_HOURS`.
    """

    def __init__(
        self,
        settings: Settings,
        job: Job,
        versions: Mapping[str, pl.DataFrame],
        elapsed_stays: pl.DataFrame | None = None,
    ) -> None:
        self.settings, self.job, self.elapsed_stays = settings, job, elapsed_stays
        self.time_zone = settings.get_job_time_zone(job)
        self.metrics = settings.metrics
        self.frequency = settings.get_job_frequency(job)
        self.stale_after = {n: settings.get_stale_threshold_days(job, n) for n in job.metrics}
        self.seed = settings.service.seed
        self.versions = {name: rows for name, rows in versions.items() if len(rows)}

    def convert_moment(self, moment: Moment, metric: str) -> Moment:
        """Return `moment` in the type of the `as_of` column of `metric`."""
        metadata = self.metrics[metric]
        return to_source_moment(moment, metadata.frequency, metadata.time_zone)

    def build_origin(self, moment: Moment) -> Origin | None:
        """Return the job's origin at `moment`, or None if no value was known yet."""
        job, frequency = self.job, self.frequency
        moment = to_source_moment(moment, frequency, self.time_zone)
        series = self.build_series(job.metrics, moment, frequency)
        if series is None:
            return None
        series = add_total_traits(self.settings, series)
        latest, index = series.dates[series.last], series.time_index
        stale_mask = is_stale(latest, index, moment, [self.stale_after[n] for n in series.metrics])
        is_instant = np.array([self._is_instant(name) for name in series.metrics])
        lag = index.find_last_ended(moment) + is_instant - series.last
        is_requested = np.isin(series.locations, job.locations or series.locations)
        drivers, known_ahead = {}, {}
        for name in filter(self.versions.__contains__, job.drivers):
            if self.metrics[name].is_known_ahead:
                if planned := self._build_known_ahead(name, moment, series):
                    known_ahead[name] = planned
            elif driver := self._build_driver(name, moment):
                drivers[name] = driver
        history = (self.build_series([name], moment, frequency) for name in job.learn_from)
        candidates = {
            name: candidate
            for name in self.settings.list_related_candidates(job)
            if (candidate := self.build_series([name], moment, frequency))
        }
        panel = Panel(
            series=series,
            steps=np.where(stale_mask, job.horizon, job.horizon + lag) * is_requested,
            vintages=self._build_vintages(series, moment),
            drivers=drivers,
            known_ahead=known_ahead,
            history=tuple(filter(None, history)),
            country=job.country,
            lags=tuple(sorted(set(job.lags))) if job.lags else None,
            lag_criterion=job.lag_criterion,
            seed=self.seed,
            late_reports=self._select_late_reports(moment),
            elapsed_stays=self._build_elapsed_stays(series),
            candidates=candidates,
        )
        stale = {
            row: f"stale: its last value is dated {index.format_label(latest[row])}"
            for row in np.flatnonzero(stale_mask & is_requested).tolist()
        }
        sets = series, *drivers.values(), *known_ahead.values(), *panel.history
        used_metrics = {name for series_set in sets for name in series_set.metrics}
        is_real = all(self._has_version(name, moment) for name in used_metrics)
        totals = find_total_rows(series, np.flatnonzero(stale_mask).tolist())
        flags = self._collect_flags(panel, moment)
        adjustments = {
            name: adjustment
            for name, adjustment in self.settings.adjustments.items()
            if self.settings.jobs[adjustment.job] is job
        }
        return Origin(moment, panel, stale, flags, is_real, job.lead_model, totals, adjustments)

    def build_series(
        self, metrics: Sequence[str], moment: Moment, frequency: Frequency
    ) -> SeriesSet | None:
        """Return `metrics` at `frequency` as known at `moment`, or None if no value was known."""
        known, traits = {}, dict[tuple[str, str], Traits]()
        for name in filter(self.versions.__contains__, metrics):
            metadata = self.metrics[name]
            rows = select_known_values(self.versions[name], moment, metadata)
            if metadata.kind == "cumulative":
                rows, by_location = drop_entry_errors(rows)
            else:
                by_location = infer_ceilings(name, metadata, rows)
            if frequency != metadata.frequency:
                rows = self._downsample_metric(name, rows, frequency)
                # A sum of shares has no ceiling.
                by_location = {} if metadata.kind == "flow" else by_location
            known[name] = rows
            traits |= {(name, location): trait for location, trait in by_location.items()}
        series = self._to_series_set(known, frequency)
        return replace(series, traits=traits) if series else None

    def _build_driver(self, name: str, moment: Moment) -> SeriesSet | None:
        frequency = self.metrics[name].frequency
        # Only subdaily models read subdaily drivers, and those at the job's frequency.
        target = self.frequency if PERIODS[self.frequency].is_subdaily else "day"
        frequency = target if is_nested(frequency, target) else frequency
        driver = self.build_series([name], moment, frequency)
        if driver and self.metrics[name].kind == "cumulative":
            return replace(driver, values=remove_decreases(driver.values), traits={})
        return driver

    def _select_late_reports(self, moment: Moment) -> dict[str, tuple[float, ...]]:
        """Before a metric's first version its values are final, so they need no correction."""
        return {
            name: shares
            for name in self.job.metrics
            if (shares := self.metrics[name].late_reports)
            and self.metrics[name].frequency == self.frequency
            and name in self.versions
            and self._has_version(name, moment)
        }

    def _has_version(self, name: str, moment: Moment) -> bool:
        return (self.versions[name]["as_of"] <= self.convert_moment(moment, name)).any()

    def _is_instant(self, name: str) -> bool:
        """Return whether the job's values of `name` are known from the start of their periods."""
        metadata = self.metrics[name]
        is_aggregated = metadata.frequency != self.frequency
        return PERIODS[self.frequency].is_subdaily and metadata.kind != "flow" and not is_aggregated

    def _build_elapsed_stays(self, series: SeriesSet) -> Floats | None:
        """Return (B, S, T) counts where `series` has a value, so that none postdates the origin."""
        if self.elapsed_stays is None or self.elapsed_stays.is_empty():
            return None
        result = np.full((len(ELAPSED_HOURS), *series.values.shape), np.nan)
        for name in filter(self._is_instant, dict.fromkeys(series.metrics)):
            rows = np.flatnonzero(np.array(series.metrics) == name)
            locations = [series.locations[row] for row in rows]
            counts = self.elapsed_stays.filter(metric=name)
            for band, column in enumerate(counts.drop("metric", "location", "date").columns):
                values = counts.select("location", "date", value=column)
                result[band, rows] = pivot_values(
                    values, locations, series.time_index, range(len(series.dates))
                )
        result[:, np.isnan(series.values)] = np.nan
        return result if np.isfinite(result).any() else None

    def _to_series_set(
        self, metrics: Mapping[str, pl.DataFrame], frequency: Frequency
    ) -> SeriesSet | None:
        known = {name: rows for name, rows in metrics.items() if len(rows)}
        if not known:
            return None
        labels = pl.concat(rows["date"].unique() for rows in known.values()).to_numpy()
        ends = labels.astype("datetime64[s]") if PERIODS[frequency].is_subdaily else labels
        if frequency == "week" and len(set(ends.astype(int) % 7)) > 1:
            raise UserError(
                f"the weeks of {', '.join(known)} do not all end on the same weekday",
                code="misaligned_weeks",
                setting="week_ends_on",
                hint="set week_ends_on, or put each metric in a separate job",
            )
        index = TimeIndex(frequency, ends.min(), self.time_zone)
        length = int(index.to_numbers(ends.max())) + 1
        keys, blocks = [], []
        for name, rows in known.items():
            locations = rows["location"].rle().struct.field("value").unique().sort().to_list()
            keys += [(name, location) for location in locations]
            blocks.append(pivot_values(rows, locations, index, range(length)))
        return SeriesSet(
            frequency=frequency,
            dates=index.to_labels(np.arange(length)),
            metrics=tuple(name for name, _ in keys),
            locations=tuple(location for _, location in keys),
            kinds=tuple(self.metrics[name].kind for name, _ in keys),
            values=np.concatenate(blocks),
            time_zone=self.time_zone,
        )

    def _downsample_metric(
        self, name: str, rows: pl.DataFrame, frequency: Frequency
    ) -> pl.DataFrame:
        weekday = get_args(Weekday.__value__).index(self.job.week_ends_on) + 1
        metadata = self.metrics[name]
        aggregate = self.job.aggregate if name in self.job.metrics else "mean"
        resampler = Resampler(metadata.kind, self.time_zone, weekday, aggregate)
        return resampler.downsample_rows(rows, metadata.frequency, frequency)

    def _build_known_ahead(self, name: str, moment: Moment, series: SeriesSet) -> SeriesSet | None:
        """Return the metric `name` as planned at `moment`, on the periods of `series`."""
        metadata, frequency = self.metrics[name], series.frequency
        rows = select_planned_values(self.versions[name], moment, metadata)
        resampler = Resampler(metadata.kind, self.time_zone, series.dates[0].item().isoweekday())
        rows = resampler.resample_rows(rows, metadata.frequency, frequency)
        return self._to_series_set({name: rows}, frequency)

    def _build_vintages(self, series: SeriesSet, moment: Moment) -> Floats:
        """Return earlier versions of recent values, as (vintages, S, periods).

        Vintages count back from the latest version, not from `moment`, so that the panel does not
        change on a day with no new data.
        """
        defaults = FREQUENCY_DEFAULTS[series.frequency]
        count, width = defaults.vintage_count, min(defaults.vintage_periods, len(series.dates))
        index = replace(series.time_index, start=series.dates[-width])
        result = np.full((count, len(series), width), np.nan)
        for name in dict.fromkeys(series.metrics):
            if PERIODS[self.metrics[name].frequency].is_subdaily:
                continue
            as_of_dates = self.versions[name]["as_of"].unique().sort()
            as_of_dates = as_of_dates.filter(as_of_dates <= moment)
            if len(as_of_dates) < 2:
                continue
            recent = self.versions[name].filter(pl.col("date") > (index.start - 7 * DAY).item())
            rows = np.flatnonzero(np.array(series.metrics) == name)
            locations = [series.locations[row] for row in rows]
            for lag in range(count):
                offset = f"-{(lag + 1) * index.period.unit_count}{index.period.unit}"
                as_of = as_of_dates.tail(1).dt.offset_by(offset)[0]
                if as_of < as_of_dates[0]:
                    break
                known = recent.filter(is_valid_on(as_of))
                if self.metrics[name].frequency != series.frequency:
                    known = self._downsample_metric(name, known, series.frequency)
                result[lag, rows] = pivot_values(known, locations, index, range(width))
        used = np.flatnonzero(np.isfinite(result).any(axis=(1, 2)))
        return result[: used.max(initial=-1) + 1]

    def _collect_flags(self, panel: Panel, moment: Moment) -> dict[int, str]:
        """Flag the series whose last values were dropped, or whose driver is stale or observed."""
        notes = {row: panel.series.get_traits(row).note for row in panel.wanted.tolist()}
        flags = {row: [note] for row, note in notes.items() if note}
        for name in panel.known_ahead:
            if has_observed_future(self.versions[name], moment, self.metrics[name]):
                for row in panel.wanted.tolist():
                    flags.setdefault(row, []).append(OBSERVED_DRIVER_FLAG.format(name))
        for name, driver in panel.drivers.items():
            latest = driver.dates[driver.last]
            index = driver.time_index
            stale_mask = is_stale(latest, index, moment, self.metrics[name].stale_after)
            for row in panel.wanted.tolist():
                driver_row = driver.find(name, panel.series.locations[row])
                if driver_row is not None and stale_mask[driver_row]:
                    end = index.format_label(latest[driver_row])
                    flags.setdefault(row, []).append(f"driver {name} ended on {end}")
        return {row: "; ".join(texts) for row, texts in flags.items()}


def to_observation_rows(series: SeriesSet, mask: Bools | bool = True) -> pl.DataFrame:
    """Return metric, location, date and value of `series` where `mask` is true."""
    row, column = np.nonzero(np.isfinite(series.values) & mask)
    keys = pl.DataFrame({"metric": series.metrics, "location": series.locations})
    dates = to_label_series(series.dates[column])
    return keys[row].with_columns(date=dates, value=series.values[row, column])
