"""The routes that evaluate a scenario on the published sample paths. They store nothing."""

import threading
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from wardcast.pipeline.planning import ScenarioTables, evaluate_scenario
from wardcast.report.labels import describe_scenario
from wardcast.report.overview import KEY_COLUMNS
from wardcast.report.page_data import to_json
from wardcast.settings.scenario import Scenario
from wardcast.warehouse.connection import fetch_frame
from wardcast.web.snapshots import Snapshot, SnapshotSource
from wardcast.web.table_queries import read_column_types
from wardcast.web.table_routes import render_rows

# An evaluation holds a job's sample paths in memory, so only this many run at once.
EVALUATION_SLOTS = threading.BoundedSemaphore(2)
MAX_WHAT_IF_LOCATIONS = 300
WHAT_IF_SHIFT_DAYS = 7
WHAT_IF_COLUMNS = (
    *("location", "target_date", "target_time", "median", "beds_needed", "capacity"),
    *("probability_full", "assumption"),
)


def to_keys(model: BaseModel, *excluded: str) -> dict[str, Any]:
    """Return the keys that the request gave for `model`, as in the settings file."""
    return model.model_dump(
        by_alias=True, exclude_unset=True, exclude_none=True, exclude=set(excluded)
    )


def run_scenario(
    source: SnapshotSource,
    snapshot: Snapshot,
    keys: dict[str, Any],
    has_staffing: bool = False,
    has_periods: bool = False,
) -> ScenarioTables:
    """Evaluate the scenario with `keys` on `snapshot`, with the settings of `source`."""
    with EVALUATION_SLOTS:
        settings = source.load_settings()
        return evaluate_scenario(snapshot.db, settings, keys, has_staffing, has_periods)


def _complete_columns(snapshot: Snapshot, rows: pl.DataFrame) -> pl.DataFrame:
    """Give `rows` all the columns of `scenario_forecasts`, in its order."""
    query = "select distinct job, metric, location, mode, has_real_revisions, is_stale"
    series = fetch_frame(snapshot.db, f"{query} from latest_forecasts")
    rows = rows.join(series, on=KEY_COLUMNS, how="left", maintain_order="left")
    return rows.select(list(read_column_types(snapshot.db, "scenario_forecasts")))


def create_scenario_router(source: SnapshotSource) -> APIRouter:
    router = APIRouter()

    @router.post("/scenarios/evaluate", summary="The rows of scenario_forecasts for a scenario")
    def evaluate_request(scenario: Scenario) -> Response:
        with source.open_snapshot() as snapshot:
            tables = run_scenario(source, snapshot, to_keys(scenario))
            return render_rows(snapshot, _complete_columns(snapshot, tables.scenario_forecasts))

    return router


def create_what_if_router(source: SnapshotSource) -> APIRouter:
    """Return the page's own route, which gives all of a what-if's tables for one metric."""
    router = APIRouter()

    @router.post("/ui/what-if")
    def evaluate_what_if(
        scenario: Scenario,
        metric: str,
        snapshot_id: Annotated[str, Query(alias="snapshot")],
        location: str | None = None,
        has_periods: bool = False,
    ) -> Response:
        with source.open_snapshot() as snapshot:
            snapshot.check_id(snapshot_id)
            tables = run_scenario(source, snapshot, to_keys(scenario), True, has_periods)
        forecasts = tables.scenario_forecasts.filter(metric=metric)
        affected = forecasts["location"].unique(maintain_order=True).to_list()
        selected = [location] if location else affected[:MAX_WHAT_IF_LOCATIONS]

        def select_rows(rows: pl.DataFrame, *conditions: pl.Expr) -> pl.DataFrame:
            is_selected = pl.col("location").is_in(selected)
            return rows.filter(is_selected, *conditions, metric=metric) if len(rows) else rows

        is_soon = pl.col("target_date") <= pl.col("as_of") + pl.duration(days=WHAT_IF_SHIFT_DAYS)
        parts = {
            "description": to_json(describe_scenario(scenario)),
            "affected_count": len(affected),
            "rows": select_rows(forecasts).select(WHAT_IF_COLUMNS).write_json(),
            "shifts": select_rows(tables.staffing_plan, is_soon).write_json(),
            "periods": select_rows(tables.period_plan, pl.col("period") != "week").write_json(),
            "establishments": select_rows(tables.staff_establishment).write_json(),
        }
        body = ",".join(f'"{name}":{text}' for name, text in parts.items())
        return Response(f"{{{body}}}", media_type="application/json")

    return router
