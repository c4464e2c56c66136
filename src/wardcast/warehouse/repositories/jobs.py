"""Store the settings that the views and the report need, since they read only the warehouse."""

from collections.abc import Mapping, Sequence

from wardcast.core.time_index import PERIODS
from wardcast.forecasting.hierarchy import map_totals_to_parts
from wardcast.settings.config import Settings
from wardcast.warehouse.connection import Connection, insert_row

# Every run refills these tables.
TABLES = ("internal.job_metrics", "location_totals", "internal.scenario_terms", "internal.outlook")


def write_job_metadata(db: Connection, settings: Settings) -> None:
    """Truncate `TABLES`, and store each job's metrics and totals from `settings`."""
    for table in TABLES:
        db.execute(f"truncate {table}")
    for name, job in settings.jobs.items():
        is_subdaily = PERIODS[settings.get_job_frequency(job)].is_subdaily
        for metric in dict.fromkeys(job.metrics):
            insert_row(
                db,
                "internal.job_metrics",
                job=name,
                metric=metric,
                frequency=settings.get_job_frequency(job),
                unit=settings.metrics[metric].unit,
                lead_model=job.lead_model,
                stale_after=settings.get_stale_threshold_days(job, metric),
                time_zone=settings.get_job_time_zone(job)
                if is_subdaily
                else settings.service.time_zone.key,
                locations=job.locations,
            )
            if (source := settings.sources[settings.metrics[metric].source]).has_totals:
                _write_totals(
                    db, name, metric, map_totals_to_parts(source, _read_locations(db, metric))
                )


def write_scenario_terms(db: Connection, terms: Mapping[str, str]) -> None:
    """Store `terms`, the description of each scenario's changes by its name."""
    for scenario, description in terms.items():
        insert_row(db, "internal.scenario_terms", scenario=scenario, terms=description)


def _read_locations(db: Connection, metric: str) -> list[str]:
    result = db.execute("select distinct location from observations where metric = ?", [metric])
    return [location for (location,) in result.fetchall()]


def _write_totals(
    db: Connection, job: str, metric: str, parts: Mapping[str, Sequence[str]]
) -> None:
    totals = [total for total, members in parts.items() for _ in members]
    db.execute(
        "insert into location_totals select ?, ?, unnest(?::varchar[]), unnest(?::varchar[])",
        [job, metric, totals, [part for members in parts.values() for part in members]],
    )
