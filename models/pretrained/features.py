"""The network's inputs and targets at a forecast origin.

Shapes use N for origins and K for steps. Log changes are in units of the origin's noise scale.

    inputs    recent paths, their volatility over several spans, heights, size and season
    levels    means of the paths over several windows, minus their latest values
    priors    per step, the changes implied by earlier years, weekdays and more recent series

The forecast median is a weighted sum of levels and priors, whose weights the network outputs.
"""

from typing import NamedTuple

import numpy as np

from wardcast.core.time_index import DAYS_PER_YEAR, PERIODS
from wardcast.models.contract import Floats, Ints
from wardcast.models.numerics.smoothing import compute_prefix_sums, compute_trailing_mean
from wardcast.models.preprocess.peers import GAP_WEIGHT
from wardcast.models.preprocess.related_series import MAX_LEAD
from wardcast.models.pretrained.config import CONFIGS
from wardcast.models.pretrained.reference_paths import LogSeries, ReferencePaths
from wardcast.models.pretrained.volatility import Volatility

# Centres of the Gaussian basis functions around Christmas, in days from 25 December.
CHRISTMAS_OFFSETS = np.arange(-28, 36, 7)
# Peer values after the origin are used while this share of the peers' weight has reported.
MIN_PEER_SHARE = 0.25
# The peer count is clipped here, because few simulated panels have more.
MAX_PEERS = 10


class Origins(NamedTuple):
    row: Ints
    time: Ints
    # The expected mean absolute log error of the latest value.
    revision_error: Floats
    # For how many periods past the origin the peers may be read.
    lead: Ints
    # The same for the partners. If negative, they are reported that much later than the series.
    partner_lead: Ints
    # (2, N, depth) In training, pending log revisions of the series and of its peers.
    revisions: Floats | None = None


class NetworkInputs(NamedTuple):
    inputs: Floats  # (N, F)
    levels: Floats  # (N, J)
    anchor: Floats  # (N,) the log value that changes are measured from
    scale: Floats  # (N,)


class FeatureBuilder:
    def __init__(self, series: LogSeries) -> None:
        self.series, self.config = series, CONFIGS[series.frequency]
        self.period = PERIODS[series.frequency]
        self.paths = paths = ReferencePaths(series, self.period.year_lag)
        length = series.z.shape[1]
        self.references = {
            "series": series.z,
            "peers": paths.peers,
            "partners": paths.partners,
            "season": paths.season[:, :length],
            "common season": paths.common_season[series.metric, :length],
        }
        weight = np.where(series.is_valid, 1.0, GAP_WEIGHT * paths.is_active)
        self.weight_sums = compute_prefix_sums(weight)
        self.sums = {
            name: compute_prefix_sums(path * weight) for name, path in self.references.items()
        }
        self.smoothed_paths = [
            compute_trailing_mean(path, self.config.stride).astype(np.float32)
            for path in (series.z, paths.peers)
        ]
        self.volatility = Volatility(series, paths, self.references)

    def build_inputs(self, origins: Origins) -> NetworkInputs:
        """Return the network's inputs at `origins`."""
        series, config, (row, time) = self.series, self.config, origins[:2]
        revisions: dict[str, Floats] = {}
        if origins.revisions is not None:
            revisions = {"series": origins.revisions[0], "peers": origins.revisions[1]}
        anchor = series.z[row, time] - (revisions["series"][:, 0] if revisions else 0)
        poisson_noise = np.where(series.is_count[row], np.exp(-np.abs(anchor) / 2), 0)
        scale, volatility = self.volatility.build_features(
            row, time, poisson_noise, origins.revision_error
        )

        recent, levels, partner_lead = [], [], self._compute_partner_lead(origins)
        partner_time = np.maximum(time + np.minimum(partner_lead, 0), 0)
        for name in self.references:
            edges = np.array(config.fine_lags if name == "series" else config.coarse_lags)
            windows, means, shares = self._compute_window_means(
                name, row, partner_time if name == "partners" else time, edges, revisions.get(name)
            )
            recent.append(windows[:, 1:])
            if name == "series":
                reported, is_repeated = shares, np.abs(np.diff(windows[:, :9])) < 1e-9
                levels.append(means[:, np.isin(edges[1:], config.coarse_lags[2:])])
            else:
                levels.append(means[:, 1::3] if "season" in name else means[:, 1::2])
        priors = self.compute_priors(origins, np.array(config.knots[::2]))
        changes = np.column_stack([*recent, *priors.swapaxes(0, 1)])
        year, age = self.period.year_lag, time - self.paths.first[row]
        metadata = [
            np.log(scale) / 2 + 1.5,
            np.arcsinh(poisson_noise / scale),
            np.arcsinh(origins.revision_error / scale),
            series.is_count[row] * (anchor / 4 - 1),
            series.is_count[row],
            series.is_flow[row],
            series.is_cumulative[row],
            np.log1p(np.minimum(age, 2 * year)) / 2 - 2,
            np.clip(age / year - 1, 0, 3),
            age >= year,
            np.log1p(np.minimum(self.paths.peer_weight[row, time], MAX_PEERS)) / 2,
            np.log(self.paths.weight[row]),
            np.log1p(self._compute_peer_lead(origins)),
            np.arcsinh(partner_lead),
            *self._build_partner_features(row, partner_time),
        ]
        inputs = [np.arcsinh(changes / scale[:, None]), volatility, 1 - reported, is_repeated]
        inputs += metadata + self._build_height_features(row, time)
        inputs += self._build_season_features(row, time)
        columns = [part if part.ndim > 1 else part[:, None] for part in inputs]
        scaled_levels = np.column_stack(levels) / scale[:, None]
        return NetworkInputs(np.hstack(columns, dtype=np.float32), scaled_levels, anchor, scale)

    def compute_priors(self, origins: Origins, steps: Ints) -> Floats:
        """Return (N, K, G) prior log changes from `origins` to `steps`, averaged for totals."""
        result = self._compute_step_priors(origins, steps)
        totals = np.flatnonzero(self.series.is_cumulative[origins.row])
        if len(totals):
            all_steps = np.arange(1, steps.max() + 1)
            subset = Origins._make([*(field[totals] for field in origins[:-1]), None])
            per_step = self._compute_step_priors(subset, all_steps)
            result[totals] = (per_step.cumsum(axis=1) / all_steps[:, None])[:, steps - 1]
        return result

    def compute_targets(self, origins: Origins, steps: Ints) -> tuple[Floats, Floats]:
        """Return the (N, K) log values at `steps` after `origins`, and a mask of the known ones."""
        series, row, time = self.series, origins.row[:, None], origins.time[:, None]
        later = np.minimum(time + steps, series.z.shape[1] - 1)
        values = series.z[row, later]
        if series.is_cumulative.any():
            totals = np.exp(series.z).cumsum(axis=1)
            mean_increment = (totals[row, later] - totals[row, time]) / steps
            values = np.where(series.is_cumulative[row], np.log(mean_increment + 1e-300), values)
        return values, (later == time + steps) & series.is_valid[row, later]

    def _compute_step_priors(self, origins: Origins, steps: Ints) -> Floats:
        paths, year = self.paths, self.period.year_lag
        row, time = origins.row[:, None], origins.time[:, None]
        metric = self.series.metric[row]
        cycles = [
            (paths.season, row, paths.first[row], year),
            (paths.common_season, metric, paths.common_first[metric], year),
        ]
        if paths.weekdays is not None:
            cycles.append((paths.weekdays, row, paths.first[row], 7))
        columns = []
        for path, rows, first, cycle in cycles:
            start, phase, is_known = path[rows, time], steps % cycle, time - first >= cycle
            drift = (path[rows, time + cycle] - start) / cycle
            columns.append((path[rows, time + phase] - start - drift * phase) * is_known)
            if cycle == year:
                columns.append(drift * steps * is_known)
        for path, lead in (
            (paths.peers, self._compute_peer_lead(origins)),
            (paths.partners, np.maximum(self._compute_partner_lead(origins), 0)),
        ):
            columns.append(path[row, time + np.minimum(steps, lead[:, None])] - path[row, time])
        return np.stack(columns, axis=-1)

    def _compute_partner_lead(self, origins: Origins) -> Ints:
        """Return the signed periods from each origin to its partners' last value; 0 if none."""
        paths, (row, time) = self.paths, origins[:2]
        cutoff = time + np.minimum(origins.partner_lead, MAX_LEAD)
        last = paths.partner_last[row, cutoff.clip(0, self.series.z.shape[1] - 1)]
        has_partner = (last >= 0) & paths.has_partner[row, np.minimum(last, time)]
        return np.asarray(np.where(has_partner & (last >= time - MAX_LEAD), last - time, 0))

    def _compute_peer_lead(self, origins: Origins) -> Ints:
        """Return for how many periods after each origin `MIN_PEER_SHARE` of the peers reported."""
        weight, row, time = self.paths.peer_weight, origins.row[:, None], origins.time[:, None]
        later = time + np.arange(1, MAX_LEAD + 1)
        later_weight = weight[row, np.minimum(later, weight.shape[1] - 1)]
        has_peers = later_weight > MIN_PEER_SHARE * weight[row, time] + 0.1
        has_peers &= later < weight.shape[1]
        return np.asarray(np.minimum(has_peers.cumprod(axis=1).sum(axis=1), origins.lead))

    def _compute_window_means(
        self, name: str, rows: Ints, times: Ints, edges: Ints, revisions: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """Return a path's means between `edges`, its means up to them, and the observed share."""
        row, time = rows[:, None], times[:, None]
        ends = np.maximum(time + 1 - edges, 0)
        weight = -np.diff(self.weight_sums[row, ends])
        total = -np.diff(self.sums[name][row, ends])
        latest = self.references[name][row, time]
        if revisions is not None:
            revisions = revisions * (name == "series" or self.paths.peer_weight[row, time] > 0)
            pending = compute_prefix_sums(revisions)[:, np.minimum(edges, revisions.shape[1])]
            total -= np.diff(pending) / np.diff(edges) * weight
            latest = latest - revisions[:, :1]
        total -= latest * weight
        means = total.cumsum(axis=1) / np.maximum(weight.cumsum(axis=1), GAP_WEIGHT)
        windows = np.where(weight > GAP_WEIGHT / 2, total / np.maximum(weight, GAP_WEIGHT), 0)
        return windows, means, weight / np.diff(edges)

    def _build_partner_features(self, row: Ints, time: Ints) -> list[Floats]:
        """Return the presence, relative size and share of flows of the location's other metrics."""
        series, has_partner = self.series, self.paths.has_partner[row, time]
        others = np.maximum(np.bincount(series.location)[series.location] - 1, 1)
        size = series.z.mean(axis=1)
        partner_means = [
            (np.bincount(series.location, values)[series.location] - values) / others
            for values in (size, series.is_flow * 1.0)
        ]
        larger = np.tanh((partner_means[0] - size) / 2)
        return [has_partner * 1.0, larger[row] * has_partner, partner_means[1][row] * has_partner]

    def _build_height_features(self, row: Ints, time: Ints) -> list[Floats]:
        """Return the maximum, minimum and mean of the series and its peers, relative to now."""
        stride = self.config.stride
        year = self.period.year_lag // stride
        known = np.maximum((time - self.paths.first[row]) // stride + 1, 1)
        lags = np.arange(2 * year)[:, None]
        # A lag before the series' start reads the origin, whose relative log value is 0.
        cells = row * self.series.z.shape[1] + time - stride * lags * (lags < known)
        columns = []
        for smoothed in self.smoothed_paths:
            path = smoothed.take(cells)
            path = (path - path[0]).clip(-8, 8)
            amounts = np.exp(path) * (lags < known)
            for span in year // 4, year // 2, year, 2 * year:
                mean = amounts[:span].sum(axis=0) / np.minimum(known, span)
                columns += [path[:span].max(axis=0), path[:span].min(axis=0), np.log(mean + 1e-6)]
        return list(np.arcsinh(columns))

    def _build_season_features(self, row: Ints, time: Ints) -> list[Floats]:
        """Return time-of-year features, for weekly series only, whose epidemics are seasonal."""
        if self.series.frequency != "week":
            return []
        day = self.series.first_day[row] + time * self.period.mean_days
        angles = 2 * np.pi * day / DAYS_PER_YEAR * np.array([[1], [2]])
        bumps = np.exp(-0.5 * ((to_christmas_offset(day) - CHRISTMAS_OFFSETS[:, None]) / 5) ** 2)
        bumps = 2 * bumps * self.series.observes_christmas[row]
        return [*np.sin(angles), *np.cos(angles), *bumps]


def to_christmas_offset(day: Floats) -> Floats:
    """Convert `day`, counted from a 1 January, to signed days from the nearest 25 December."""
    return np.asarray((day + 7 + 182) % DAYS_PER_YEAR - 182)
