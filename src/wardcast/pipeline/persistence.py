"""Warehouse writes that are shared by a run and by the in-memory warehouse of a saved result."""

from wardcast.core.fingerprint import get_code_version
from wardcast.core.time_index import Moment, split_moment
from wardcast.planning.inputs import PlanningInputs
from wardcast.planning.tables import Planner
from wardcast.report.labels import describe_scenario
from wardcast.settings.config import Settings
from wardcast.warehouse.connection import Connection
from wardcast.warehouse.repositories import jobs, planning, runs, scoring


def record_run_start(
    db: Connection,
    run_id: str,
    settings: Settings,
    mode: str,
    as_of: Moment,
    is_replay: bool,
    is_hourly: bool = False,
) -> list[str]:
    """Insert the row of `run_id` into `runs`, and return the ids of earlier, interrupted runs."""
    return runs.record_start(
        db,
        run_id,
        mode=mode,
        **split_moment(as_of, settings.service.time_zone.key),
        is_hourly=is_hourly,
        is_replay=is_replay,
        is_simulated=settings.service.is_simulated,
        time_zone=settings.service.time_zone.key,
        code_version=get_code_version(),
    )


def write_summary_tables(db: Connection, settings: Settings) -> None:
    """Describe the jobs in `settings`, rebuild the summary tables and delete outdated plans."""
    jobs.write_job_metadata(db, settings)
    descriptions = {name: describe_scenario(item) for name, item in settings.scenarios.items()}
    jobs.write_scenario_terms(db, descriptions)
    scoring.refresh_summary_tables(db)
    planning.delete_outdated_rows(db, settings.jobs)


def write_planning_tables(db: Connection, job_name: str, inputs: PlanningInputs) -> None:
    """Build the planning tables of the job `job_name` from `inputs`, and store them."""
    for table, rows in Planner(inputs).build_forecast_tables().items():
        planning.write_table(db, table, job_name, rows, inputs.time_zone)
