"""Write forecasts, attempts and findings, and read earlier ones back."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from wardcast.core.period_expressions import get_label_dtype, merge_time_columns, split_time_columns
from wardcast.core.time_index import Frequency, Moment, split_moment
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.models.contract import Finding, Importance, LagCorrelation, LagEffect, Panel
from wardcast.models.registry import ADJUSTED
from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, fetch_frame, register_frames

FINDINGS_SCHEMA = pl.Schema(
    {"row": pl.Int64(), "kind": pl.String(), "name": pl.String(), "label": pl.String()}
    | {"position": pl.Int32(), "date": pl.Date()}
    | dict.fromkeys(["value", "std_error", "p_value", "lower_95", "upper_95"], pl.Float64())
)


@dataclass(frozen=True)
class StoredHistory:
    """The forecast history of a job in the warehouse."""

    db: Connection
    job: str
    frequency: Frequency
    time_zone: str = "UTC"

    def list_dates(self, models: Sequence[str]) -> Sequence[Moment]:
        sql = load_query("forecast/issued_dates")
        rows = self.db.execute(sql, self._build_parameters(models)).fetchall()
        return [instant or day for day, instant in rows]

    def read_forecasts(
        self, models: Sequence[str], dates: Sequence[Moment], series: pl.DataFrame
    ) -> pl.DataFrame:
        origins = pl.DataFrame({"as_of": dates}, {"as_of": get_label_dtype(self.frequency)})
        origins = split_time_columns(origins, self.time_zone)
        parameters = self._build_parameters(models) | {"first_date": origins["as_of"].min()}
        with register_frames(self.db, sampled=series, origins=origins):
            rows = fetch_frame(self.db, load_query("forecast/earlier_forecasts"), parameters)
        return merge_time_columns(rows, self.frequency)

    def _build_parameters(self, models: Sequence[str]) -> dict[str, object]:
        return {"job": self.job, "frequency": self.frequency, "models": list(models)}


def write_forecasts(db: Connection, run_id: str, issued: IssuedForecasts) -> None:
    """Store `issued` under `run_id`. It supersedes live forecasts, and replaces backtests."""
    origin, keys, names = issued.origin, issued.to_series_rows(), list(issued.forecasts)
    metadata = {
        "frequency": pl.lit(origin.panel.series.frequency),
        "has_real_revisions": pl.lit(origin.has_real_revisions),
    }
    tables = {
        "issued": [issued.to_rows(name).drop("row").with_columns(**metadata) for name in names],
        "attempts": [_tabulate_attempts(keys, issued, name) for name in names if name != ADJUSTED],
        "findings": [_tabulate_findings(keys, issued, name) for name in names],
    }
    time_zone = origin.panel.series.time_zone
    day = {"job": issued.job} | split_moment(origin.as_of, time_zone)
    for table, parts in tables.items():
        rows = split_time_columns(pl.concat(parts), time_zone)
        with register_frames(db, new=rows.with_columns(run_id=pl.lit(run_id))):
            if issued.mode == "backtest":
                sql = load_query("forecast/delete_backtest").format(table=table)
                db.execute(sql, day | {"models": names})
            elif table == "findings":
                db.execute(load_query("forecast/delete_findings"), day)
            else:
                sql = load_query("forecast/supersede_live").format(table=table)
                db.execute(sql, day | {"run_id": run_id, "lead_model": origin.lead_model})
            db.execute(f"insert into internal.{table} by name from new")


def write_components(db: Connection, issued: IssuedForecasts) -> None:
    """Replace the stored components of the series that have a live forecast in `issued`."""
    rows = split_time_columns(issued.to_component_rows(), issued.origin.panel.series.time_zone)
    with register_frames(
        db, new=rows, replaced=issued.to_published_rows().select("metric", "location")
    ):
        db.execute(
            "delete from internal.components "
            "where job = ? and (metric, location) in (select (metric, location) from replaced)",
            [issued.job],
        )
        db.execute("insert into internal.components by name from new")


def prune_subdaily_forecasts(db: Connection, first_date: date) -> None:
    """Delete the subdaily live forecasts from before `first_date`, except one origin a day."""
    expired = fetch_frame(db, load_query("forecast/expired_origins"), {"first_date": first_date})
    with register_frames(db, expired=expired):
        for table in ("issued", "errors", "attempts", "findings") if len(expired) else ():
            db.execute(
                f"delete from internal.{table} as old using expired where old.mode = 'live' "
                "and old.job = expired.job and old.as_of_time = expired.as_of_time"
            )


def _tabulate_attempts(keys: pl.DataFrame, issued: IssuedForecasts, model: str) -> pl.DataFrame:
    origin, forecast = issued.origin, issued.forecasts[model]
    outcomes: dict[int, tuple[str, str | None]] = {
        row: ("ok", forecast.flags.get(row)) for row in origin.panel.wanted.tolist()
    }
    outcomes |= {
        row: ("skipped", reason) for row, reason in {**issued.excluded, **forecast.skipped}.items()
    }
    outcomes |= {row: ("failed", reason) for row, reason in forecast.failed.items()}
    rows = pl.DataFrame(
        [(row, *outcome, row in origin.stale) for row, outcome in sorted(outcomes.items())],
        schema={"row": pl.Int64, "status": pl.String, "reason": pl.String, "was_stale": pl.Boolean},
        orient="row",
    )
    return rows.join(keys, on="row").drop("row").with_columns(model=pl.lit(model))


def _tabulate_findings(keys: pl.DataFrame, issued: IssuedForecasts, model: str) -> pl.DataFrame:
    panel, findings = issued.origin.panel, issued.forecasts[model].findings
    rows = pl.DataFrame([_to_row(finding, panel) for finding in findings], schema=FINDINGS_SCHEMA)
    return (
        rows.join(keys.select("row", "metric", "location"), on="row", how="left")
        .join(keys.select("mode", "job", "as_of").head(1), how="cross")
        .drop("row")
        .fill_nan(None)
        .with_columns(model=pl.lit(model))
    )


def _to_row(finding: Finding, panel: Panel) -> dict[str, Any]:
    row = finding._asdict() | {"row": finding.series}
    if isinstance(finding, LagEffect):
        return row | {
            "kind": "effect",
            "name": finding.driver,
            "position": finding.lag,
            "value": finding.effect,
        }
    if isinstance(finding, LagCorrelation):
        return row | {
            "kind": "correlation",
            "name": finding.driver,
            "position": finding.lag,
            "date": panel.series.dates[finding.position].item(),
            "value": finding.correlation,
        }
    if isinstance(finding, Importance):
        return row | {"kind": "importance", "name": finding.feature, "value": finding.importance}
    return row | {"kind": "parameter"}
