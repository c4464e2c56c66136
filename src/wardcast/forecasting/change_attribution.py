"""Attribute the change between two forecasts by refitting with one kind of new input at a time.

    previous forecast → same data, refitted → new values → revisions → current known-ahead values

A stage whose input did not change is not fitted, so a day with only new values costs no fit.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

import polars as pl

from wardcast.core.revisions import is_valid_on
from wardcast.core.time_index import Moment
from wardcast.forecasting.engine import ForecastPlan
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.forecasting.panel import Origin, PanelBuilder
from wardcast.models.registry import ModelSpec

TARGET_KEY = ["metric", "location", "target_date"]
type Forecaster = Callable[[Iterable[ForecastPlan]], Iterator[IssuedForecasts]]


def attribute_change(
    panels: PanelBuilder,
    models: Mapping[str, ModelSpec],
    issued: IssuedForecasts,
    previous_forecast: pl.DataFrame,
    refit_origin: Origin | None,
    forecaster: Forecaster,
) -> pl.DataFrame:
    """Return a row per series that splits the change in mean over the dates in both forecasts.

    Args:
        panels: The job's data, with all versions.
        models: The job's models, of which the lead model and its members are refitted.
        issued: The current forecasts.
        previous_forecast: The lead model's as_of, `TARGET_KEY` and mean from one earlier day.
        refit_origin: That day's origin, or None if neither settings nor code have changed since.
        forecaster: Executes the refits.
    """
    settings, job, versions = panels.settings, panels.job, panels.versions
    lead = job.lead_model
    since, day = previous_forecast["as_of"][0], issued.origin.as_of
    known_ahead = {name for name in job.drivers if settings.metrics[name].is_known_ahead}
    old_plan = {
        n: _truncate_versions(rows, panels.convert_moment(since, n))
        for n, rows in versions.items()
        if n in known_ahead
    }
    unrevised = {
        n: _drop_revisions(rows, panels.convert_moment(since, n))
        for n, rows in versions.items()
        if n not in known_ahead
    }

    origins = {"refitted": refit_origin}
    if any(not rows.equals(versions[name]) for name, rows in unrevised.items()):
        origins["unrevised"] = PanelBuilder(settings, job, old_plan | unrevised).build_origin(day)
    if any(not rows.equals(versions[name]) for name, rows in old_plan.items()):
        origins["unplanned"] = PanelBuilder(settings, job, versions | old_plan).build_origin(day)
    lead_models = {name: models[name] for name in models if name in (lead, *models[lead].members)}
    stages = {stage: origin for stage, origin in origins.items() if origin}
    results = forecaster(
        ForecastPlan.create_backtest(issued.job, origin, lead_models) for origin in stages.values()
    )

    rows = previous_forecast.select(*TARGET_KEY, previous="mean").join(
        issued.to_rows(lead).select(*TARGET_KEY, current="mean"), on=TARGET_KEY
    )
    for stage, result in zip(stages, results, strict=True):
        means = result.to_rows(lead).select(*TARGET_KEY, **{stage: "mean"})
        rows = rows.join(means, on=TARGET_KEY, how="left")

    def get_mean(*columns: str) -> pl.Expr:
        return pl.coalesce(name for name in columns if name in rows.columns).mean()

    previous, refitted = get_mean("previous"), get_mean("refitted", "previous")
    with_new = get_mean("unrevised", "unplanned", "current")
    with_revisions = get_mean("unplanned", "current")
    return rows.group_by("metric", "location").agg(
        previous_as_of=pl.lit(since),
        first_date=pl.col("target_date").min(),
        last_date=pl.col("target_date").max(),
        previous=previous,
        current=get_mean("current"),
        change=get_mean("current") - previous,
        from_new_values=with_new - refitted,
        from_revisions=with_revisions - with_new,
        from_plan=get_mean("current") - with_revisions,
        from_settings=refitted - previous,
    )


def _truncate_versions(versions: pl.DataFrame, day: Moment) -> pl.DataFrame:
    """Return `versions` as if nothing had arrived after `day`."""
    return _clear_replaced_on(versions, day).filter(pl.col("as_of") <= day)


def _drop_revisions(versions: pl.DataFrame, day: Moment) -> pl.DataFrame:
    """Return `versions` as if no value that was current on `day` had been revised or withdrawn."""
    revised = versions.filter(is_valid_on(day), pl.col("replaced_on").is_not_null())
    if revised.is_empty():
        return versions
    key = pl.struct("location", "date")
    is_revised = key.is_in(revised.select(key).to_series().implode())
    return _clear_replaced_on(versions, day).filter(~(is_revised & (pl.col("as_of") > day)))


def _clear_replaced_on(versions: pl.DataFrame, day: Moment) -> pl.DataFrame:
    """Clear `replaced_on` of the versions that were current on `day`."""
    return versions.with_columns(replaced_on=pl.when(~is_valid_on(day)).then("replaced_on"))
