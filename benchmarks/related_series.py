"""Score the US packs with the share of emergency visits as a driver, and with a useless driver.

    python benchmarks/related_series.py [PACK ...] [--every N] [--seed N]

Each metric of the other packs is scored as a job by itself, with and without `use_related_series`.
The COVID-19 shares are the hub's vintages. The flu shares are final, which flatters a little.
"""

import argparse
from datetime import date

import numpy as np
import polars as pl
from accuracy import PACKS, read_versions, score_forecasts
from measure import SHARED

from wardcast.core.revisions import to_versions
from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.panel import PanelBuilder
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.settings.config import Settings, extend_settings, load_settings

US_PACKS = ("flusight-2023-24", "flusight-2024-25", "us-covid-2024-26")
OTHER_PACKS = ("owid-daily", "england-trust-beds", "cardiology-ward", "wales-ambulance")
# Final values count as known from the pack's release day, four days after a week ends.
DRIVER_SOURCE = {
    "path": "unused.csv",
    "frequency": "week",
    "publication_delay": 4,
    "metrics": {"driver": {"column": "value"}},
}


def read_visit_shares(pack: str) -> pl.DataFrame:
    """Return the location, date, value and as_of of the visits for the disease of `pack`."""
    directory = SHARED / "data/exports"
    if "covid" in pack:
        rows = pl.read_parquet(directory / "covid_hub_time-series.parquet")
        rows = rows.filter(target="wk inc covid prop ed visits")
        return rows.select("location", "as_of", date="target_end_date", value="observation")
    path = directory / "flusight_target-ed-visits-prop.csv"
    rows = pl.read_csv(
        path, try_parse_dates=True, schema_overrides={"location": pl.String}, null_values="NA"
    )
    return rows.select("location", "date", pl.col("value").cast(pl.Float64), as_of=date.max)


def simulate_useless_driver(shares: pl.DataFrame, seed: int) -> pl.DataFrame:
    """Return a random walk for each location of `shares`, with a large common part."""
    rng, grid = np.random.default_rng(seed), shares.select("location", "date").unique()
    grid = grid.sort("location", "date")
    weeks = grid["date"].rank("dense").to_numpy()
    steps = rng.normal(0, 0.1, weeks.max() + 1)[weeks] + rng.normal(0, 0.1, len(grid))
    walk = pl.col("step").cum_sum().over("location")
    return grid.with_columns(step=steps).select(
        "location", "date", value=walk.exp(), as_of=date.max
    )


def score_pack(
    settings: Settings, tasks: pl.DataFrame, driver: pl.DataFrame | None = None, **keys: object
) -> float:
    """Return the ensemble's mean log WIS on `tasks`, with any `driver` and the job's `keys`."""
    versions, [job] = read_versions(settings), settings.jobs.values()
    job = job.model_copy(update=keys)
    if driver is not None:
        settings = extend_settings(settings, "sources", "driver", DRIVER_SOURCE)
        job = job.model_copy(update={"drivers": ["driver"]})
        versions["driver"] = to_versions(driver.drop_nulls(), ["location", "date"])
    panels = PanelBuilder(settings, job, versions)
    models = resolve_job_models(settings, job, panels.frequency, ["ensemble"])
    origins = map(panels.build_origin, tasks["as_of"].unique().sort())
    plans = (ForecastPlan.create_backtest("job", origin, models) for origin in origins)
    scores = pl.concat(score_forecasts(tasks, each) for each in execute_plans_in_memory(plans, 2))
    return scores.filter(model="ensemble")["log_wis"].mean()


def compare_defaults(pack: str, settings: Settings, tasks: pl.DataFrame) -> None:
    """Print each metric's score with the other metrics of its source, over that without."""
    for metric in tasks["metric"].unique().sort():
        related, alone = (
            score_pack(settings, tasks, metrics=[metric], use_related_series=is_used)
            for is_used in (True, False)
        )
        print(f"{pack}, {metric}: {related / alone:.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packs", nargs="*", default=US_PACKS + OTHER_PACKS)
    parser.add_argument("--every", type=int, default=1, help="use only every Nth date")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for pack in arguments.packs:
        settings = load_settings(PACKS / pack / "wardcast.toml")
        service = settings.service.model_copy(update={"seed": arguments.seed})
        settings = settings.model_copy(update={"service": service})
        tasks = pl.read_parquet(PACKS / pack / "tasks.parquet")
        dates = tasks["as_of"].unique().sort()
        if "covid" in pack:
            dates = dates.filter(dates >= read_visit_shares(pack)["as_of"].min())
        tasks = tasks.filter(pl.col("as_of").is_in(dates[:: arguments.every].implode()))
        if pack not in US_PACKS:
            compare_defaults(pack, settings, tasks)
            continue
        shares = read_visit_shares(pack)
        drivers = None, shares, simulate_useless_driver(shares, arguments.seed)
        alone, related, useless = (score_pack(settings, tasks, driver) for driver in drivers)
        print(f"{pack}: visits {related / alone:.3f}, useless {useless / alone:.3f}", flush=True)


if __name__ == "__main__":
    main()
