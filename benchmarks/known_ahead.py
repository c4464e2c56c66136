"""Measure what drivers that are known ahead gain, through the engine.

    python benchmarks/known_ahead.py [--model ensemble] [--wards 6] [--dates 12]

The wards are simulated patient by patient. Iowa's `temperature` was observed, so it stands for a
perfect weather forecast.
"""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from measure import SHARED

from wardcast.core.time_index import Kind, TimeIndex
from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.panel import Origin
from wardcast.models.contract import LEVELS, Floats, LagEffect, Panel, SeriesSet
from wardcast.models.registry import select_models

IOWA = SHARED / "data" / "everyday" / "iowa_emergency_arrivals.csv"
WARD_DAYS, ELECTIVE_STAY, EMERGENCY_STAY = 730, 4.0, 5.0


class Ward(NamedTuple):
    occupied: Floats
    booked: Floats
    # The beds that the bookings are expected to fill, less those of the usual week.
    true_effect: Floats


def simulate_ward(seed: int, length: int = WARD_DAYS) -> Ward:
    """Return a ward with eight emergencies a day, and weekday lists that vary from week to week."""
    rng = np.random.default_rng(seed)
    typical = np.resize([8.0, 8, 8, 8, 6, 0, 0], length)
    theatres = rng.choice([0.3, 1.0, 1.0, 1.7], length // 7 + 1).repeat(7)[:length]
    booked = rng.poisson(typical * theatres)
    occupied = np.zeros(length)
    for admitted, stay in ((booked, ELECTIVE_STAY), (rng.poisson(8, length), EMERGENCY_STAY)):
        for day in np.repeat(np.arange(length), admitted):
            occupied[day : day + rng.geometric(1 / stay)] += 1
    survival = (1 - 1 / ELECTIVE_STAY) ** np.arange(length)
    return Ward(occupied, booked.astype(float), np.convolve(booked - typical, survival)[:length])


def backtest_series(
    model: str,
    series: SeriesSet,
    plans: dict[str, Floats],
    ends: Iterable[int],
    horizon: int,
    country: str | None = None,
) -> tuple[float, list[LagEffect]]:
    """Return one series' mean WIS from the days before each end, and the last date's effects."""
    ends = list(ends)

    def build_plan(end: int) -> ForecastPlan:
        past = replace(series, dates=series.dates[:end], values=series.values[:, :end])
        known = {
            name: make_series(name, values[: end + horizon], series.dates[0], "index")
            for name, values in plans.items()
        }
        steps, vintages = np.array([horizon]), np.empty((0, 1, 0))
        panel = Panel(past, steps, vintages, known_ahead=known, country=country)
        origin = Origin(past.dates[-1].item(), panel, {}, {}, has_real_revisions=False)
        return ForecastPlan.create_backtest(
            "benchmark", origin, select_models([model], "day", False)
        )

    forecasts = [
        issued.forecasts[model] for issued in execute_plans_in_memory(map(build_plan, ends), 1)
    ]
    truth = np.array([series.values[0, end : end + horizon] for end in ends])
    errors = truth[..., None] - np.array([forecast.quantiles[0] for forecast in forecasts])
    wis = 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()
    return float(wis), [
        effect for effect in forecasts[-1].findings if isinstance(effect, LagEffect)
    ]


def make_series(metric: str, values: Floats, start: object, kind: Kind) -> SeriesSet:
    dates = TimeIndex("day", start).to_labels(np.arange(len(values)))
    return SeriesSet("day", dates, (metric,), ("all",), (kind,), values[None].astype(float))


def score_ward(model: str, seed: int, dates: int) -> dict[str, float]:
    """Return a ward's WIS at 1 to 14 days, by what the forecast was given."""
    ward = simulate_ward(seed)
    ends = np.linspace(120, WARD_DAYS - 14, dates).astype(int).tolist()
    # To know the true effect is to forecast the ward without it, and add it back.
    cases = {
        "nothing": (ward.occupied, {}),
        "bookings": (ward.occupied, {"booked": ward.booked}),
        "their true effect": ((ward.occupied - ward.true_effect).round(), {}),
        "a useless driver": (ward.occupied, {"booked": simulate_ward(seed + 1000).booked}),
    }
    return {
        name: backtest_series(
            model, make_series("beds", beds, "2022-01-03", "level"), plans, ends, 14
        )[0]
        for name, (beds, plans) in cases.items()
    }


def report_wards(model: str, wards: int, dates: int) -> None:
    means = pl.DataFrame([score_ward(model, seed, dates) for seed in range(wards)]).mean()
    wis = means.row(0, named=True)
    print(f"{wards} simulated wards, {dates} dates each, 1-14 days")
    for name, score in wis.items():
        print(f"  given {name}: WIS {score:.3f} ({score / wis['nothing'] - 1:+.1%})")
    share = (wis["nothing"] - wis["bookings"]) / (wis["nothing"] - wis["their true effect"])
    print(f"  the bookings gain {share:.0%} of what their true effect would")


def report_iowa(model: str, dates: int) -> None:
    rows = pl.read_csv(IOWA, try_parse_dates=True)
    series = make_series("arrivals", rows["arrivals"].to_numpy(), rows["date"][0], "flow")
    ends = np.linspace(730, len(rows) - 28, dates).astype(int).tolist()
    print(f"Iowa, {dates} dates, 1-28 days")
    plain, _ = backtest_series(model, series, {}, ends, 28, "US")
    print(f"  given nothing: WIS {plain:.3f}")
    for names in (["game_day"], ["temperature"], ["game_day", "temperature"]):
        plans = {name: rows[name].to_numpy() for name in names}
        wis, effects = backtest_series(model, series, plans, ends, 28, "US")
        print(f"  given {' and '.join(names)}: WIS {wis:.3f} ({wis / plain - 1:+.1%})")
    for effect in effects:
        lag = "in all" if effect.lag is None else f"at lag {effect.lag}"
        interval = f"{effect.lower_95:.2f} to {effect.upper_95:.2f}"
        print(f"  {effect.driver} {lag}: {effect.effect:.2f} arrivals ({interval})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="ensemble")
    parser.add_argument("--wards", type=int, default=6)
    parser.add_argument(
        "--dates", type=int, default=12, help="for each ward; Iowa has 3 times as many"
    )
    arguments = parser.parse_args()
    report_wards(arguments.model, arguments.wards, arguments.dates)
    report_iowa(arguments.model, 3 * arguments.dates)


if __name__ == "__main__":
    main()
