"""Print how often a year's total falls inside the 80% range of the ensemble's sample paths.

    python benchmarks/year_ahead.py [PACK ...]

A weekly pack is forecast on its own dates. A daily pack is forecast 364 days ahead, every 91 days
from the end of its first year. Each forecast starts with no earlier ones, so none is calibrated.
"""

import argparse
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from accuracy import PACKS, read_versions

from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.panel import PanelBuilder
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.settings.config import load_settings

DEFAULT_PACKS = ("scotland-year-ahead", "portugal-year-ahead", "iowa-arrivals")
YEAR_DAYS, SPACING_DAYS = 364, 91


def measure_pack(pack: Path) -> None:
    """Forecast a year from each date of `pack`, and print the coverage of totals and periods."""
    settings = load_settings(pack / "wardcast.toml")
    [job], [source] = settings.jobs.values(), settings.sources.values()
    versions, dates = read_versions(settings), pl.read_parquet(str(source.path))["date"].sort()
    origins = pl.read_csv(pack / "origins.csv", try_parse_dates=True)["as_of"]
    if source.frequency == "day":
        job, year = job.model_copy(update={"horizon": YEAR_DAYS}), timedelta(YEAR_DAYS)
        origins = pl.date_range(dates[0] + year, dates[-1] - year, f"{SPACING_DAYS}d", eager=True)
    panels = PanelBuilder(settings, job, versions)
    models = resolve_job_models(settings, job, panels.frequency, ["ensemble"])
    final = panels.build_origin(dates[-1] + timedelta(1))
    assert final is not None
    truths, totals, periods = final.panel.series, [], []
    for origin in filter(None, map(panels.build_origin, origins)):
        [issued] = execute_plans_in_memory([ForecastPlan("year", "live", origin, models)], 1)
        series = origin.panel.series
        assert issued.paths is not None
        for row in origin.panel.wanted.tolist():
            columns = truths.time_index.to_numbers(origin.panel.target_dates[row, : job.horizon])
            truth = truths.values[truths.find(series.metrics[row], series.locations[row]), columns]
            is_known = np.isfinite(truth)
            paths, truth = issued.paths[row, : job.horizon][is_known], truth[is_known]
            low, high = np.quantile(paths.sum(axis=0), [0.1, 0.9])
            totals.append((low <= truth.sum() <= high, abs(paths.mean() / truth.mean() - 1)))
            low, high = np.quantile(paths, [0.025, 0.975], axis=1)
            periods.append(((low <= truth) & (truth <= high)).mean())
    coverage, error = np.mean(totals, axis=0)
    print(
        f"{pack.name}: {len(totals)} totals, {coverage:.0%} inside the 80% range, mean error "
        f"{error:.1%}; {np.mean(periods):.0%} of periods inside the 95% range"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packs", nargs="*", default=DEFAULT_PACKS)
    for name in parser.parse_args().packs:
        measure_pack(PACKS / name)
