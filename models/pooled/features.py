"""Features of a series at a forecast origin, for the pooled models.

Shapes use N for origins and K for the modelled steps. The feature groups are:

    recent  the series' recent log changes
    context its longer lags, and changes in all locations, similar series and its other metrics
    level   its level relative to its past and to other locations
    noise   its volatility, and the uncertainty of its latest value
    season  the time of year
    drivers the recent change in each driver
"""

from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from wardcast.core.time_index import DAYS_PER_YEAR
from wardcast.models.contract import Bools, Floats, Ints
from wardcast.models.numerics.smoothing import (
    compute_trailing_max,
    compute_trailing_mean,
    sum_by_group,
    sum_other_rows,
)
from wardcast.models.pooled.config import CONFIGS, PooledConfig
from wardcast.models.preprocess.calendar.holiday_dates import load_holidays
from wardcast.models.preprocess.log_transform import LogValues
from wardcast.models.preprocess.peers import GAP_WEIGHT, compute_local_changes, find_active_periods

# Weight of each year in the seasonal mean, relative to the following year.
YEAR_DECAY = 0.7
MAX_DONORS = 100

type Group = Literal["recent", "context", "level", "noise", "season", "drivers"]
type Columns = dict[str, Floats]


class OriginFeatures(NamedTuple):
    groups: dict[Group, Columns]  # each (N,)
    seasonal: Columns  # each (N, K)
    scale: Floats  # (N,) the unit of log changes in both features and targets
    anchor: Floats  # (N,) the log value that changes are measured from


class SeriesPool:
    """Training series, with the (S, T) arrays from which their features are computed."""

    def __init__(self, logs: LogValues, z: Floats, country: str | None) -> None:
        """`z` is `logs.z` with calendar effects removed. `country` selects the holidays."""
        series = logs.series
        self.logs, self.z, self.config = logs, z, CONFIGS[series.frequency]
        self.year = series.time_index.period.year_lag
        holidays = load_holidays(series.dates[-1:], country)
        self.has_christmas = holidays.observes_christmas is not False
        time = np.arange(z.shape[1])
        is_active = (time > logs.is_valid.argmax(axis=1)[:, None]) & (time <= series.last[:, None])
        change = np.diff(z, axis=1, prepend=z[:, :1]) * is_active
        window = 2 * self.config.lags[-1]
        active_share = compute_trailing_mean(is_active, window) + 1e-9
        curvature = np.abs(np.diff(change, axis=1, prepend=0)) * is_active
        self.noise = np.maximum(compute_trailing_mean(curvature, window), 0) / active_share
        self.volatility = (
            np.maximum(compute_trailing_mean(np.abs(change), window), 0) / active_share
        )
        self.floor = 0.1 * np.median(np.abs(change[is_active])) + 1e-4 if is_active.any() else 1.0

        self.unchanged_share = compute_trailing_mean(np.diff(logs.z, prepend=0) == 0, window // 4)
        limit = 4 * (self.volatility + self.floor)
        local_changes = compute_local_changes(logs, z)
        self.local_path = local_changes.cumsum(axis=1)
        shared = np.clip(change - local_changes, -limit, limit)
        change = np.clip(change, -limit, limit)
        # A closed location is constant, and would otherwise have the largest weight.
        weight = find_active_periods(logs.is_valid) / (self.volatility + 5 * self.floor)
        weight *= np.maximum(logs.is_valid, GAP_WEIGHT)
        self.metric = np.unique(series.metrics, return_inverse=True)[1]
        total_weight = sum_by_group(self.metric, weight)
        common = sum_by_group(self.metric, shared * weight) / np.maximum(total_weight, 1e-9)
        self.common = common.cumsum(axis=1)
        self.series_season = _accumulate_seasonal_changes(change, is_active, self.year)
        self.common_season = _accumulate_seasonal_changes(common, total_weight > 0, self.year)

        self.peers: Columns = {}
        if len(z) > 2:
            span = self.config.coarse_lags[1]
            deviation = compute_trailing_mean((shared - common[self.metric]) * is_active, span)
            self.peers["similar series'"] = _average_similar_series(shared, deviation, weight)
        location = np.unique(series.locations, return_inverse=True)[1]
        partner_count = sum_other_rows(location, is_active)
        if partner_count.any():
            divisor = np.maximum(partner_count, 1)
            partner = sum_other_rows(location, change) / divisor
            self.peers["other metrics'"] = partner.cumsum(axis=1)
            # The other metrics' change at all locations is less noisy than that at one.
            wide = common[self.metric] * is_active
            partner = sum_other_rows(location, wide) / divisor
            self.peers["all locations' other metrics'"] = partner.cumsum(axis=1)
            self.has_partner = partner_count > 0
            partner_z = sum_other_rows(location, z * is_active) / divisor
            self.partner_log_ratio = np.tanh((z - partner_z) / 2) * self.has_partner

    def compute_features(
        self, row: Ints, time: Ints, steps: Ints, revisions: Floats
    ) -> OriginFeatures:
        """Return the features at N origins.

        Args:
            row: (N,) The series of each origin.
            time: (N,) The time index of each origin.
            steps: (K,) The modelled steps.
            revisions: (N, depth) Log revisions to subtract from the latest values, latest first.
        """
        lags = np.arange(self.config.lags[-1] + 1)
        window = self.z.take(row * self.z.shape[1] + np.maximum(time - lags[:, None], 0))
        window[: revisions.shape[1]] -= revisions.T
        latest, differences = window[0], np.diff(window, axis=0)

        decay = np.exp(-3 * lags / len(lags))
        recent = decay[:-1] @ np.abs(differences) / decay[:-1].sum()
        curvature = decay[:-2] @ np.abs(np.diff(differences, axis=0)) / decay[:-2].sum()
        count_noise = self.logs.is_count[row] * np.exp(-np.abs(latest) / 2)
        volatility = (recent + self.volatility[row, time]) / 2 + self.floor + 0.3 * count_noise
        scale = np.sqrt(volatility)
        noise = {
            "motion": np.log(volatility),
            "noise": np.log(self.noise[row, time] + self.floor),
            "recent noise": np.log(curvature + self.floor),
            "counting noise": count_noise,
            "share reported": compute_trailing_mean(self.logs.is_valid, len(lags))[row, time],
            "share unchanged": self.unchanged_share[row, time],
            "size": self.logs.is_count[row] * latest,
        }
        changes = _compute_recent_changes(window, self.config)
        context = self._compute_peer_changes(row, time)
        if self.config.long_lags:
            context |= self._compute_long_lag_changes(row, time)
        groups: dict[Group, Columns] = {
            "recent": {name: change / scale for name, change in changes.items()},
            "context": {name: change / scale for name, change in context.items()},
            "level": self._compute_levels(row, time, latest, scale),
            "noise": noise,
            "season": self._compute_season_features(time),
        }
        seasonal = self._compute_seasonal_changes(row, time, steps)
        seasonal = {name: change / scale[:, None] for name, change in seasonal.items()}
        return OriginFeatures(groups, seasonal, scale, latest)

    def _compute_long_lag_changes(self, row: Ints, time: Ints) -> Columns:
        cycle_mean = compute_trailing_mean(self.z, self.logs.series.time_index.period.cycle)
        lagged = {lag: cycle_mean[row, np.maximum(time - lag, 0)] for lag in self.config.long_lags}
        return {f"change from {b} to {a} back": lagged[a] - lagged[b] for a, b in pairwise(lagged)}

    def _compute_peer_changes(self, row: Ints, time: Ints) -> Columns:
        paths = [("all locations'", self.common, self.metric[row])]
        paths += [(name, path, row) for name, path in self.peers.items()]
        columns: Columns = {}
        for name, path, rows in paths:
            cells = rows * path.shape[1] + time
            rates = {
                lag: (path.take(cells) - path.take(cells - np.minimum(lag, time))) / lag
                for lag in self.config.coarse_lags
            }
            columns |= {f"{name} change over {lag}": rate for lag, rate in rates.items()}
            for near, far in pairwise(rates):
                columns[f"{name} speeding up over {far}"] = rates[near] - rates[far]
        return columns

    @cached_property
    def _reference_levels(self) -> Columns:
        """The (S, T) log levels with which a series' latest value is compared."""
        z, year = self.z, self.year
        return {
            "below two years' peak": compute_trailing_max(z, 2 * year),
            "above the year's trough": -compute_trailing_max(-z, year),
            "above the year's mean": compute_trailing_mean(z, year),
        }

    def _compute_levels(self, row: Ints, time: Ints, latest: Floats, scale: Floats) -> Columns:
        z, year, metric = self.z, self.year, self.metric[row]
        columns = {name: latest - path[row, time] for name, path in self._reference_levels.items()}
        amounts = np.exp(z - z.max(axis=1, keepdims=True))
        recent_mean, long_mean = (
            compute_trailing_mean(amounts, span)[row, time] for span in (year // 4, 2 * year)
        )
        columns["last quarter's total against two years'"] = np.log(
            (recent_mean + 1e-6) / (long_mean + 1e-6)
        )
        lowest = -compute_trailing_max(-self.common, year // 2)
        columns["all locations above half a year's trough"] = (self.common - lowest)[metric, time]
        deviation = z - self.common[self.metric]
        for span in year // 4, year:
            expected = self.common[metric, time] + compute_trailing_mean(deviation, span)[row, time]
            columns[f"above other locations, against {span}"] = (latest - expected) / scale
        if "other metrics'" in self.peers:
            for prefix, path, other in (
                ("", z, "other metrics'"),
                ("all locations ", self.common[self.metric], "all locations' other metrics'"),
            ):
                deviation = path - self.peers[other]
                for span in 2, year // 12, year // 4:
                    gap = deviation[row, time] - compute_trailing_mean(deviation, span)[row, time]
                    columns[f"{prefix}above other metrics, against {span}"] = (
                        gap / scale * self.has_partner[row, time]
                    )
            columns["size against other metrics"] = self.partner_log_ratio[row, time]
        return columns

    def _compute_season_features(self, time: Ints) -> Columns:
        day = self.logs.series.dates[time].astype(float)
        angle = 2 * np.pi * day / DAYS_PER_YEAR
        columns = {"season (sine)": np.sin(angle), "season (cosine)": np.cos(angle)}
        after_christmas = (day + 7 + 182) % DAYS_PER_YEAR - 182
        for gap in (-28, -14, 0, 14, 28) if self.has_christmas else ():
            proximity = np.exp(-0.5 * ((after_christmas - gap) / 7) ** 2)
            columns[f"near Christmas {gap:+} days"] = proximity
        return columns

    def _compute_seasonal_changes(self, row: Ints, time: Ints, steps: Ints) -> Columns:
        """Return the (N, K) change over the same steps in earlier years."""
        years, remainder = np.divmod(steps, self.year)
        columns = {}
        for name, path, rows in (
            ("own change in earlier years", self.series_season, row[:, None]),
            ("all locations' change in earlier years", self.common_season, self.metric[row, None]),
        ):
            start = path[rows, time[:, None]]
            annual = path[rows, time[:, None] + self.year] - start
            columns[name] = years * annual + path[rows, time[:, None] + remainder] - start
        return columns


def _compute_recent_changes(window: Floats, config: PooledConfig) -> Columns:
    """Return change features of `window`: (L, N) log values, latest first."""
    lags, latest = config.lags, window[0]
    columns = {f"change over {lag}": latest - window[lag] for lag in lags}
    for span in lags[1] + 1, lags[3] + 1:
        columns[f"above mean of {span}"] = latest - window[:span].mean(axis=0)
    for span in config.coarse_lags[1:3]:
        if 2 * span <= len(window):
            means = window[: 2 * span].reshape(2, span, -1).mean(axis=1)
            columns[f"smooth change over {span}"] = means[0] - means[1]
    for span in config.coarse_lags[1:]:
        for degree, curve in (1, "line"), (2, "parabola"):
            fit = np.linalg.pinv(np.vander(-np.arange(span + 1) / span, degree + 1))
            columns[f"slope of a {curve} over {span}"] = fit[-2] @ window[: span + 1]
    columns["below recent peak"] = latest - window.max(axis=0)
    columns["above recent trough"] = latest - window.min(axis=0)
    return columns


def _accumulate_seasonal_changes(change: Floats, is_active: Bools, year: int) -> Floats:
    """Return the (S, T + year) cumulative sum of the mean change at each time in earlier years."""
    length = change.shape[1]
    total, total_weight = np.zeros((2, len(change), length + year))
    for start in range(0, length, year):
        source = slice(start, min(start + year, length))
        target = slice(start + year, start + 2 * year)
        total[:, target] = YEAR_DECAY * total[:, source] + change[:, source]
        total_weight[:, target] = YEAR_DECAY * total_weight[:, source] + is_active[:, source]
    return np.asarray((total / (total_weight + 0.3)).cumsum(axis=1))


def _average_similar_series(change: Floats, deviation: Floats, weight: Floats) -> Floats:
    """Return the (S, T) mean cumulative change of donors, weighted by similarity in `deviation`."""
    deviation = deviation / (np.linalg.norm(deviation, axis=1, keepdims=True) + 1e-9)
    donors = np.arange(len(change))[:: -(-len(change) // MAX_DONORS)]
    similarity = np.maximum(deviation @ deviation[donors].T, 0) ** 2
    similarity[donors, np.arange(len(donors))] = 0
    total = similarity @ (change[donors] * weight[donors])
    return np.asarray((total / (similarity @ weight[donors] + 1e-9)).cumsum(axis=1))
