"""Backtest benchmark packs in memory, and print each model's scores over the pack's peer.

    python benchmarks/accuracy.py [PACK ...] [--models a,b] [--every N] [--by steps] [--seed N]

It runs the service's own panels, models and engine, without the warehouse and the flows.
`hourly.py` measures the hourly packs.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from measure import SHARED

from wardcast.core.revisions import to_versions
from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.forecasting.panel import PanelBuilder
from wardcast.forecasting.scores import add_scores
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.settings.config import Settings, load_settings

PACKS = SHARED / "bench" / "packs"
# A pack is compared with the first of these that it has.
PEERS = ("hub-ensemble", "ar1", "chronos-2")


def read_versions(settings: Settings) -> dict[str, pl.DataFrame]:
    """Read a pack's tidy Parquet sources. One with no stamps is stamped after its last date."""
    versions = {}
    for source in settings.sources.values():
        rows = pl.read_parquet(str(source.path))
        as_of = pl.col("date").max().dt.offset_by("1y")
        for name, metric in source.metrics.items():
            tidy = rows.select(
                location=pl.col("location") if source.location else pl.lit("all"),
                date="date",
                value=pl.col(str(metric.column)).cast(pl.Float64),
                as_of="as_of" if source.as_of else as_of,
            )
            versions[name] = to_versions(tidy.drop_nulls(), ["location", "date"])
    return versions


def backtest_jobs(
    settings: Settings, tasks: pl.DataFrame, models: list[str]
) -> Iterator[IssuedForecasts]:
    """Forecast each job on the dates of its own tasks."""
    versions = read_versions(settings)
    for name, job in settings.jobs.items():
        panels = PanelBuilder(settings, job, versions)
        chosen = resolve_job_models(settings, job, panels.frequency, models)
        dates = tasks.filter(pl.col("metric").is_in(job.metrics))["as_of"].unique().sort()
        origins = filter(None, map(panels.build_origin, dates))
        plans = (ForecastPlan.create_backtest(name, origin, chosen) for origin in origins)
        yield from execute_plans_in_memory(plans, settings.service.workers)


def score_forecasts(tasks: pl.DataFrame, issued: IssuedForecasts) -> pl.DataFrame:
    """Return one date's tasks with the scores of each model that forecast them."""
    rows = pl.concat(issued.to_rows(model) for model in issued.forecasts).drop("steps")
    paired = tasks.join(rows, on=["as_of", "metric", "location", "target_date"])
    return add_scores(paired.with_columns(observed=pl.col("truth").cast(pl.Float64))).with_columns(
        squared_error=(pl.col("median") - pl.col("observed")) ** 2, cover50="in_50", cover95="in_95"
    )


def summarize_scores(scores: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """Return mean scores. RMSE is taken for each series, and then averaged."""
    means = scores.group_by(by).agg(pl.col("wis", "log_wis", "cover50", "cover95").mean())
    each = scores.group_by({*by, "metric", "location"}).agg(pl.col("squared_error").mean().sqrt())
    return means.join(each.group_by(by).agg(rmse=pl.col("squared_error").mean()), on=by).sort(by)


def divide_by_peer(pack: Path, summary: pl.DataFrame) -> tuple[str, pl.DataFrame]:
    """Divide the scores by the peer's over the whole pack."""
    peers = pl.read_csv(pack / "peers.csv").filter(steps=0)
    name = next(peer for peer in PEERS if peer in peers["model"])
    peer = peers.filter(model=name).row(0, named=True)
    return name, summary.with_columns(pl.col(key) / peer[key] for key in ("wis", "log_wis", "rmse"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packs", nargs="*", help="folders, or names of packs; default: all")
    parser.add_argument("--models", default="ensemble")
    parser.add_argument("--every", type=int, default=1, help="use only every Nth date")
    parser.add_argument("--by", choices=["steps", "metric", "location", "as_of"])
    parser.add_argument("--seed", type=int, default=0, help="of the models fitted to each job")
    arguments = parser.parse_args()
    pl.Config(tbl_rows=-1, float_precision=3, tbl_hide_dataframe_shape=True)
    daily_packs = [pack for pack in sorted(PACKS.iterdir()) if "-hourly-" not in pack.name]
    for pack in [PACKS / name for name in arguments.packs] or daily_packs:
        settings = load_settings(pack / "wardcast.toml")
        service = settings.service.model_copy(update={"seed": arguments.seed})
        settings = settings.model_copy(update={"service": service})
        tasks = pl.read_parquet(pack / "tasks.parquet")
        dates = pl.read_csv(pack / "origins.csv", try_parse_dates=True)["as_of"][:: arguments.every]
        started = time.process_time()
        requested = tasks.filter(pl.col("as_of").is_in(dates.to_list()))
        backtests = backtest_jobs(settings, requested, arguments.models.split(","))
        scores = pl.concat(score_forecasts(tasks, issued) for issued in backtests)
        seconds = (time.process_time() - started) / len(dates)
        peer, table = divide_by_peer(
            pack, summarize_scores(scores, [*filter(None, [arguments.by]), "model"])
        )
        print(f"{pack.name}, over {peer} on all its tasks; {seconds:.1f} CPU s a date\n{table}")


if __name__ == "__main__":
    main()
