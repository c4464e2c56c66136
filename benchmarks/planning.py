"""Measure the figures in docs/methods/planning.md, through the Python API with default settings.

python benchmarks/planning.py [paths] [capacity] [scenarios]
"""

import sys
import tomllib
from datetime import date, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from measure import SHARED

import wardcast

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from support import patients

SERIES = ["metric", "location"]
TARGET = [*SERIES, "target_date"]
TOTAL = "Total"
FORTNIGHT = 14
# The recent frequency of filling up is taken over this many days.
RECENT = 28
BINS = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95]


def iter_forecasts(table, origins, **arguments):
    """Yield each origin's forecast, which has learned from those before it as the service would."""
    shared = {key: value for key, value in arguments.items() if key != "capacity"}
    earlier = wardcast.backtest(table, origins, **shared)
    for origin in origins:
        yield origin, wardcast.forecast(table, as_of=origin, earlier=earlier, **arguments)


def to_truth(table, metrics):
    rows = table.unpivot(metrics, index=["location", "date"], variable_name="metric").drop_nulls()
    return rows.select(*SERIES, target_date="date", observed=pl.col("value").cast(pl.Float64))


def compute_coverage(paths, keys):
    """Return the share of outcomes inside the paths' 80% range."""
    value, observed = pl.col("value"), pl.col("observed").first()
    inside = observed.is_between(value.quantile(0.1, "linear"), value.quantile(0.9, "linear"))
    return paths.group_by("as_of", *keys).agg(inside)["observed"].mean()


def measure_paths():
    for name in ("germany-icu", "england-trust-beds", "wales-ambulance"):
        pack = SHARED / "bench" / "packs" / name
        job = tomllib.loads((pack / "wardcast.toml").read_text())["jobs"]["benchmark"]
        table, metrics = pl.read_parquet(pack / "hospital.parquet"), job["metrics"]
        origins = pl.read_csv(pack / "origins.csv", try_parse_dates=True)["as_of"].to_list()
        locations = table["location"].unique().to_list()
        total = table.group_by("date").agg(
            pl.when(pl.col(m).count() == len(locations)).then(pl.col(m).sum()) for m in metrics
        )
        total = total.with_columns(location=pl.lit(TOTAL)).sort("date")
        truth = pl.concat([to_truth(table, metrics), to_truth(total, metrics)])
        shared = {"horizon": job["horizon"], "country": job["country"], "value": metrics}
        paths, scores = [], []
        for origin, result in iter_forecasts(table, origins, totals={TOTAL: locations}, **shared):
            ahead = pl.col("target_date").is_between(origin, origin + timedelta(FORTNIGHT), "right")
            paths.append(result.paths().filter(ahead).with_columns(as_of=origin))
            scores.append(wardcast.score(result.quantiles().filter(location=TOTAL), total))
        paths = pl.concat(paths).join(truth, on=TARGET)
        each = paths.filter(pl.col("location") != TOTAL).group_by("as_of", *SERIES, "path")
        alone = wardcast.backtest(total, origins, **shared).errors().filter(model="ensemble")
        both = pl.col("value", "observed")
        total_coverage = compute_coverage(paths.filter(location=TOTAL), TARGET)
        sum_coverage = compute_coverage(each.agg(both.sum()), SERIES)
        print(
            f"{name}: 80% ranges held {total_coverage:.0%} of totals, "
            f"{compute_coverage(each.agg(both.max()), SERIES):.0%} of peaks and "
            f"{sum_coverage:.0%} of fortnights' sums. The total's WIS over "
            f"its own alone: {pl.concat(scores)['wis'].mean() / alone['wis'].mean():.3f}"
        )


def measure_capacity():
    """Every week of each winter, once it has four weeks. Beds are those last reported."""
    table = pl.read_csv(SHARED / "data/everyday/england_trust_beds.csv", try_parse_dates=True)
    beds = {"general_occupied": "general_open", "critical_occupied": "critical_open"}
    days = set(table["date"])
    origins = [
        day
        for day in sorted(days)
        if day.weekday() == 2 and {day - timedelta(RECENT), day + timedelta(FORTNIGHT)} <= days
    ]
    truth = to_truth(table, list(beds)).join(
        to_truth(table, list(beds.values()))
        .with_columns(pl.col("metric").replace({v: k for k, v in beds.items()}))
        .rename({"observed": "open"}),
        on=TARGET,
    )
    is_full = (pl.col("observed") >= 0.95 * pl.col("open")) & (pl.col("observed") > 0)
    truth = truth.filter(pl.col("open") > 0).with_columns(is_full=is_full)
    probabilities, plans = [], []
    arguments = {"value": [*beds, *beds.values()], "capacity": beds, "country": "GB-ENG"}
    for origin, result in iter_forecasts(table, origins, **arguments):
        day, plan = pl.col("target_date"), result.bed_plan()
        plans.append(plan.join(truth, on=TARGET))
        paths = result.paths().join(plan, on=TARGET).group_by(TARGET)
        daily = paths.agg(chance=(pl.col("value") >= 0.95 * pl.col("capacity")).mean())
        past = truth.filter(day.is_between(origin - timedelta(RECENT), origin, "right")).sort(day)
        in_fortnight = pl.col("is_full").cast(int).rolling_max(FORTNIGHT)
        outcomes = truth.filter(day.is_between(origin, origin + timedelta(FORTNIGHT), "right"))
        probabilities.append(
            result.capacity_outlook()
            .select(*SERIES, paths="probability_ever_full")
            .join(daily.group_by(SERIES).agg(largest_daily=pl.col("chance").max()), on=SERIES)
            .join(past.group_by(SERIES).agg(recent_frequency=in_fortnight.mean()), on=SERIES)
            .join(outcomes.group_by(SERIES).agg(filled=pl.col("is_full").any()), on=SERIES)
            .drop_nulls()
        )
    probabilities, plans = pl.concat(probabilities), pl.concat(plans)
    predictors = pl.col("paths", "largest_daily", "recent_frequency")
    print(f"Brier scores of {len(probabilities):,} fortnights on {len(origins)} dates")
    print(probabilities.select(((predictors - pl.col("filled")) ** 2).mean()))
    print(
        probabilities.group_by(band=pl.lit(pl.Series(BINS)).search_sorted(pl.col("paths"), "left"))
        .agg(pl.len(), pl.col("paths", "filled").mean())
        .sort("paths")
    )
    suffices = pl.col("observed") <= pl.col("target_occupancy") * pl.col("beds_needed")
    print(plans.group_by("metric").agg(suffices=suffices.mean(), days=pl.len()))
    print(f"beds_needed sufficed on {plans.select(suffices.mean()).item():.1%} of days")


def measure_scenarios():
    """Two years of a simulated ward, with 30 admissions a day and a mean stay of 5 days."""
    days, rate, at = 730, 30, np.array([3, 7, 28]) - 1
    last: date = patients.START_DATE + timedelta(days - 1)
    kinds = {"occupancy": patients.simulate_stays, "occupied": patients.simulate_census}
    for (metric, data), scenario in product(kinds.items(), [{"admissions": 1.2}, {"stay": -0.5}]):
        ratios = []
        for shape in (1.0, 2.0, 4.0):
            truth = patients.simulate_occupancy_change(days, 28, rate, shape=shape, **scenario)
            for seed in range(5):
                table = data(days, rate, seed, shape=shape)
                result = wardcast.forecast(table, as_of=last, horizon=28)
                after, before = (
                    rows.filter(metric=metric)["mean"]
                    for rows in (result.scenario(**scenario), result.to_polars())
                )
                ratios.append(((after - before).to_numpy() / truth)[at])
        low, high = np.min(ratios, axis=0).round(2), np.max(ratios, axis=0).round(2)
        print(f"{data.__name__}, {scenario}, over the truth at 3, 7 and 28 days: {low} to {high}")


if __name__ == "__main__":
    parts = {"paths": measure_paths, "capacity": measure_capacity, "scenarios": measure_scenarios}
    pl.Config(float_precision=3, tbl_hide_dataframe_shape=True)
    for part in sys.argv[1:] or parts:
        parts[part]()
