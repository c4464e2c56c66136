"""Fill a job's planning tables from its stored forecasts, or evaluate one scenario on them."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import polars as pl

from wardcast.core.errors import UserError
from wardcast.core.fingerprint import compute_fingerprint
from wardcast.core.period_expressions import split_time_columns
from wardcast.core.time_index import Moment, to_source_moment
from wardcast.pipeline.planning_alerts import record_capacity_warnings, record_staffing_warnings
from wardcast.pipeline.run import Run
from wardcast.planning.beds import find_full_periods, list_issued_chances
from wardcast.planning.inputs import PlanningInputs
from wardcast.planning.tables import Planner, list_planning_metrics
from wardcast.settings.config import Settings, extend_settings
from wardcast.warehouse.connection import Connection, open_transaction
from wardcast.warehouse.repositories import chances
from wardcast.warehouse.repositories import planning as stored

# The name of a scenario that is evaluated without being saved.
UNSAVED_SCENARIO = "what_if"


class ScenarioTables(NamedTuple):
    """A scenario's rows, in the published tables' columns. A table may be empty."""

    scenario_forecasts: pl.DataFrame
    staffing_plan: pl.DataFrame
    period_plan: pl.DataFrame
    staff_establishment: pl.DataFrame


def read_planning_inputs(
    db: Connection, settings: Settings, name: str, now: Moment
) -> PlanningInputs | None:
    """Return the inputs of the job `name` at `now`, or None if it has no forecast."""
    job = settings.jobs[name]
    frequency = settings.get_job_frequency(job)
    if (rows := stored.read_forecasts(db, name, job.metrics, frequency)).is_empty():
        return None
    return PlanningInputs(
        settings,
        job,
        to_source_moment(now, frequency, settings.get_job_time_zone(job)),
        rows,
        stored.read_values(db, settings, list_planning_metrics(settings, job)),
        stored.read_stay_lengths(db, job.metrics),
    )


def plan_job(run: Run, name: str) -> None:
    """Plan the job `name` unless its inputs are unchanged, and record its warnings in `run`."""
    db, is_current = run.db, False
    try:
        inputs = read_planning_inputs(db, run.settings, name, run.now)
        checksum = _compute_checksum(db, inputs) if inputs else None
        is_current = checksum is not None and checksum == stored.read_plan_checksum(db, name)
    finally:
        if not is_current:
            stored.delete_job_rows(db, name)
    if not is_current:
        failure_count = len(run.failures)
        if inputs:
            _fill_tables(run, name, inputs)
        # An incomplete plan is made again, so that each run reports its errors.
        stored.write_plan_checksum(
            db, name, checksum if len(run.failures) == failure_count else None
        )
    if inputs:
        record_capacity_warnings(run, name, stored.read_capacity_summary(db, name))
        for key in _select_entries(run.settings.staffing, name):
            record_staffing_warnings(run, key, stored.read_shifts(db, key), inputs.time_zone)


def _compute_checksum(db: Connection, inputs: PlanningInputs) -> str:
    # Whether a key was set can matter, even if it has its default value.
    settings = [inputs.settings.model_dump(exclude_unset=is_set) for is_set in (True, False)]
    data = inputs.moment, inputs.rows, inputs.values, inputs.stay_lengths
    return compute_fingerprint(settings, data, stored.read_location_names(db))


def _fill_tables(run: Run, name: str, inputs: PlanningInputs) -> None:
    """An invalid scenario or staffing table fails `run`, but not the job's other tables."""

    def write_table(table: str, rows: pl.DataFrame, **constants: str) -> None:
        stored.write_table(run.db, table, name, _add_constants(rows, constants), inputs.time_zone)

    planner = Planner(inputs)
    for table, rows in (tables := planner.build_forecast_tables()).items():
        write_table(table, rows)
    if inputs.job.capacities:
        _record_chances(run, name, planner, tables["capacity_outlook"])
    valid_staffing = {}
    for key, staffing in _select_entries(run.settings.staffing, name).items():
        with _record_error(run, "staffing", key, "no staff were planned"):
            for table, rows in planner.build_staffing_tables(staffing).items():
                write_table(table, rows, staffing=key)
            valid_staffing[key] = staffing
    run_ids = inputs.rows["run_id"].unique().sort().to_list()
    for key, scenario in _select_entries(run.settings.scenarios, name).items():
        with _record_error(run, "scenario", key, "the scenario was not run"):
            planner = Planner(inputs, scenario)
            write_table(
                "internal.scenarios", rows := planner.build_scenario_forecasts(), scenario=key
            )
            checksum = compute_fingerprint(scenario, run_ids, rows.write_csv())
            stored.record_scenario_run(run.db, key, checksum, run.id)
            write_table("period_plan", planner.build_period_plan(), scenario=key)
            for group, staffing in () if inputs.is_subdaily else valid_staffing.items():
                rows = planner.build_staffing_tables(staffing)["staff_establishment"]
                write_table("staff_establishment", rows, scenario=key, staffing=group)


def _record_chances(run: Run, name: str, planner: Planner, summary: pl.DataFrame) -> None:
    """Store the chances of filling in the capacity `summary`, and the outcomes of earlier ones."""
    db, inputs = run.db, planner.inputs
    with open_transaction(db):
        issued = list_issued_chances(inputs, planner.rows, summary)
        chances.write_chances(db, name, issued, inputs.time_zone)
        if first := chances.find_first_open_date(db, name, inputs.day):
            outcomes = find_full_periods(inputs, first)
            chances.write_outcomes(db, name, first, outcomes, inputs.time_zone)


def evaluate_scenario(
    db: Connection,
    settings: Settings,
    keys: Mapping[str, Any],
    has_staffing: bool = True,
    has_periods: bool = True,
) -> ScenarioTables:
    """Evaluate the scenario with the settings `keys` as of the last refresh. Nothing is stored.

    Args:
        db: A published snapshot, which may be read-only.
        has_staffing: Whether to fill the staffing tables.
        has_periods: Whether to fill `period_plan`.

    Raises:
        UserError: `keys` are invalid, or the job's data cannot support them.
    """
    settings = settings.model_copy(update={"scenarios": {}})
    settings = extend_settings(settings, "scenarios", UNSAVED_SCENARIO, dict(keys))
    scenario, now = settings.scenarios[UNSAVED_SCENARIO], stored.read_planned_moment(db)
    if now is None or (inputs := read_planning_inputs(db, settings, scenario.job, now)) is None:
        raise UserError(f"the job '{scenario.job}' has no forecast yet", setting="job")
    planner = Planner(inputs, scenario)
    latest = planner.rows.select("run_id", "model", "as_of", "last_observed", "steps", "flag")
    tables: dict[str, list[pl.DataFrame]] = {name: [] for name in ScenarioTables._fields}
    tables["scenario_forecasts"].append(planner.build_scenario_forecasts().hstack(latest))
    if has_periods:
        tables["period_plan"].append(planner.build_period_plan())
    staffing_tables = _select_entries(settings.staffing, scenario.job) if has_staffing else {}
    for key, staffing in staffing_tables.items():
        for table, rows in planner.build_staffing_tables(staffing).items():
            tables[table].append(_add_constants(rows, {"staffing": key}))

    def publish_rows(frames: list[pl.DataFrame]) -> pl.DataFrame:
        rows = pl.concat(list(filter(len, frames)) or [pl.DataFrame()])
        rows = _add_constants(rows, {"job": scenario.job, "scenario": UNSAVED_SCENARIO})
        return stored.add_location_names(db, split_time_columns(rows, inputs.time_zone))

    return ScenarioTables(*map(publish_rows, tables.values()))


def _select_entries[T](entries: Mapping[str, T], job: str) -> dict[str, T]:
    return {name: entry for name, entry in entries.items() if vars(entry)["job"] == job}


def _add_constants(rows: pl.DataFrame, constants: Mapping[str, str]) -> pl.DataFrame:
    """Add a text column for each of `constants`, unless `rows` is empty."""
    return (
        rows.with_columns(pl.lit(v).alias(n) for n, v in constants.items()) if len(rows) else rows
    )


@contextmanager
def _record_error(run: Run, kind: str, subject: str, outcome: str) -> Generator[None]:
    try:
        yield
    except UserError as error:
        run.record_failure(kind, subject, f"{outcome}: {error}")
