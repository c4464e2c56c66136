"""Measure the hourly model on the hourly packs, without the warehouse and the flows.

    python benchmarks/hourly.py [PACK ...] [--history-days N] [--peers PYTHON]

For each pack it prints the WIS over Chronos-2's and the coverage; for arrivals, the WIS over the
Poisson floor; and for a census, the share of shifts whose peak stayed within the 90% quantile of
the paths' peaks. `--peers` names a Python with statsforecast and chronos-forecasting, and times
them on the pack's last origin.
"""

import argparse
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from measure import SHARED
from scipy.stats import poisson

from wardcast.core.time_index import TimeIndex
from wardcast.models.contract import ELAPSED_HOURS, LEVELS, Floats, Ints, Panel, SeriesSet
from wardcast.models.ensemble.paths import (
    PATH_COUNT,
    compute_quantile_mean,
    compute_sorted_path_values,
    reorder_by_rank,
)
from wardcast.models.hourly.dependence import sample_subdaily_scores
from wardcast.models.hourly.forecast import SubdailyPanel, forecast_hourly
from wardcast.settings.config import load_settings

PACKS = SHARED / "bench" / "packs"
SHIFT_STARTS, SHIFT_HOURS = (7, 15, 23), 8
CONFIDENCE, PATIENTS_PER_STAFF = 0.9, 4


def to_hours(times: pl.Series, time_zone: str) -> Floats:
    """Return naive local `times` as hours since the epoch, with NaN for those that do not exist."""
    instants = times.dt.replace_time_zone(time_zone, ambiguous="earliest", non_existent="null")
    return instants.dt.epoch("s").to_numpy() / 3600


def read_pack(pack: Path) -> Panel:
    """Return the whole history of `pack`, with its horizon as each series' steps."""
    settings = load_settings(pack / "wardcast.toml")
    [source], [job] = settings.sources.values(), settings.jobs.values()
    rows, zone = pl.read_parquet(str(source.path)), str(settings.service.time_zone)
    times = to_hours(rows["arrival" if source.stays else "time"], zone)
    hours = np.arange(np.floor(np.nanmin(times)), np.floor(np.nanmax(times)) + 1)
    names = rows[str(source.location)].to_numpy()
    keys = [(metric, name) for metric in job.metrics for name in np.unique(names)]
    # Layer 0 has the values, and the others the elapsed-stay bands.
    layers = np.full((1 + len(ELAPSED_HOURS), len(keys), len(hours)), np.nan)
    for row, (metric, name) in enumerate(keys):
        is_selected = (names == name) & np.isfinite(times)
        starts = times[is_selected]
        columns = (starts - hours[0]).astype(int)
        if not source.stays:
            layers[0, row, columns] = rows[metric].to_numpy()[is_selected]
        elif metric == "admissions":
            layers[0, row] = np.bincount(columns, minlength=len(hours))
        else:
            ends = np.nan_to_num(to_hours(rows["departure"], zone)[is_selected], nan=np.inf)
            for layer, elapsed in enumerate((0, *ELAPSED_HOURS)):
                edges = (np.sort(t[ends > starts + elapsed]) for t in (starts + elapsed, ends))
                entered, left = (np.searchsorted(edge, hours, "right") for edge in edges)
                layers[layer, row] = entered - left
    metrics, locations = zip(*keys, strict=True)
    kinds = tuple(settings.metrics[metric].kind for metric in metrics)
    labels = (hours.astype(np.int64) * 3600).astype("datetime64[s]")
    series = SeriesSet("hour", labels, metrics, locations, kinds, layers[0], time_zone=zone)
    steps, vintages = np.full(len(keys), job.horizon), np.empty((0, len(keys), 0))
    return Panel(series, steps, vintages, country=job.country, elapsed_stays=layers[1:])


def cut_panel(full_panel: Panel, origin: int, history_hours: int) -> Panel:
    """Return `full_panel` as of hour `origin`, when a level has one more value than a flow."""
    window = slice(max(origin - history_hours, 0), origin + 1)
    values, is_flow = (
        full_panel.series.values[:, window].copy(),
        np.array(full_panel.series.kinds) == "flow",
    )
    values[is_flow, -1] = np.nan
    series = replace(full_panel.series, dates=full_panel.series.dates[window], values=values)
    steps = (full_panel.steps + values.shape[1] - 1 - is_flow - series.last) * np.isfinite(
        values
    ).any(1)
    elapsed = None if full_panel.elapsed_stays is None else full_panel.elapsed_stays[..., window]
    return replace(full_panel, series=series, steps=steps, elapsed_stays=elapsed)


def compute_wis(quantiles: Floats, truth: Floats) -> Floats:
    """Return the weighted interval score of (N, Q) `quantiles` against (N,) `truth`."""
    errors = quantiles - truth[:, None]
    return np.asarray(2 * (((errors > 0) - LEVELS) * errors).mean(axis=1))


def compute_poisson_floor(means: Floats) -> float:
    """Return the expected WIS of a forecaster who knows that counts are Poisson with `means`."""
    quantiles = poisson.ppf(LEVELS, means[:, None] + 1e-9)
    draws = np.random.default_rng(0).poisson(means, (50, len(means)))
    return float(np.mean([compute_wis(quantiles, draw) for draw in draws]))


def check_shifts(paths: Floats, truth: Floats, local_hours: Ints) -> list[tuple[bool, bool]]:
    """Return for each whole shift in (H, P) `paths` whether the peak, and the ratio, held."""
    results = []
    for start in np.flatnonzero(np.isin(local_hours[: len(truth) - SHIFT_HOURS + 1], SHIFT_STARTS)):
        shift = slice(start, start + SHIFT_HOURS)
        if np.isfinite(truth[shift]).sum() > SHIFT_HOURS / 2:
            planned = np.quantile(paths[shift].max(axis=0), CONFIDENCE, method="inverted_cdf")
            staff, peak = np.ceil(planned / PATIENTS_PER_STAFF), np.nanmax(truth[shift])
            results.append((peak <= planned, peak <= staff * PATIENTS_PER_STAFF))
    return results


def measure_pack(pack: Path, history_hours: int, peer_python: str | None) -> None:
    """Backtest `pack` on at most `history_hours` of history, and print its figures."""
    full_panel, tasks = read_pack(pack), pl.read_parquet(pack / "tasks.parquet")
    series, horizon = full_panel.series, full_panel.max_steps
    index: TimeIndex = series.time_index
    local_hours = index.to_local_times(series.dates).astype("datetime64[h]").astype(int) % 24
    quantiles, truths, shifts, seconds = [], [], [], []
    for _, group in sorted(tasks.partition_by("as_of_time", as_dict=True).items()):
        origin = int(index.to_numbers(group["as_of_time"].to_numpy()[0]))
        prepared = SubdailyPanel(panel := cut_panel(full_panel, origin, history_hours))
        started = time.process_time()
        forecast = forecast_hourly(prepared).quantiles
        seconds.append(time.process_time() - started)
        scores = sample_subdaily_scores(prepared, np.arange(len(series)), PATH_COUNT)
        paths = reorder_by_rank(scores, compute_sorted_path_values(forecast))
        for (metric, name), rows in group.partition_by("metric", "location", as_dict=True).items():
            if (row := series.find(metric, name)) is None or np.isnan(forecast[row, 0, 0]):
                continue
            steps = slice(panel.steps[row] - horizon, panel.steps[row])
            quantiles.append(forecast[row, steps][rows["steps"].to_numpy() - 1])
            truths.append(rows["truth"].to_numpy())
            if series.kinds[row] == "level":
                hours = slice(origin + 1, origin + 1 + horizon)
                shifts += check_shifts(
                    paths[row, steps], series.values[row, hours], local_hours[hours]
                )

    predicted, truth = np.concatenate(quantiles), np.concatenate(truths)
    wis, peers = compute_wis(predicted, truth).mean(), pl.read_csv(pack / "peers.csv")
    peer_wis = peers.filter(model="chronos-2", steps=0)["wis"].item()
    coverage = ((predicted[:, 1] <= truth) & (truth <= predicted[:, -2])).mean()
    print(
        f"{pack.name}: {len(truth)} tasks, WIS {wis / peer_wis:.3f} of Chronos-2's, 95% coverage "
        f"{coverage:.1%}, {np.mean(seconds):.3f} CPU s an origin and {seconds[-1]:.3f} for the last"
    )
    if shifts:
        peak, ratio = np.mean(shifts, axis=0)
        print(f"  {len(shifts)} shifts: peak held on {peak:.1%}, ratio 1:4 on {ratio:.1%}")
    else:
        floor = compute_poisson_floor(compute_quantile_mean(predicted))
        print(
            f"  Poisson floor {floor:.3f}: ours {wis / floor:.3f}, Chronos-2 {peer_wis / floor:.3f}"
        )
    if peer_python:
        with tempfile.TemporaryDirectory() as directory:
            np.save(path := Path(directory) / "values.npy", panel.series.values)
            script = Path(__file__).with_name("hourly_peers.py")
            subprocess.run([peer_python, script, path, str(horizon)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packs", nargs="*", help="directories or pack names; default: all hourly")
    parser.add_argument("--history-days", type=int, default=3650)
    parser.add_argument("--peers", help="a Python with statsforecast and chronos-forecasting")
    arguments = parser.parse_args()
    for pack in [PACKS / name for name in arguments.packs] or sorted(PACKS.glob("*-hourly-*")):
        measure_pack(pack, 24 * arguments.history_days, arguments.peers)


if __name__ == "__main__":
    main()
