"""One metric's forecasts for a round, and the submission rows of each of its targets."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property

import polars as pl

from wardcast.core.errors import Option, UserError
from wardcast.hubs import outputs
from wardcast.hubs.rounds import SATURDAY, WEEK, is_in_season
from wardcast.hubs.rules import Rules, Sampling, Task, get_default_season
from wardcast.hubs.season import Season
from wardcast.hubs.targets import JobMetric, get_target
from wardcast.models.contract import Floats
from wardcast.models.ensemble.paths import PATH_COUNT
from wardcast.settings.config import load_settings
from wardcast.sql import load_query
from wardcast.warehouse.connection import Connection, fetch_frame
from wardcast.warehouse.workspace import Workspace

# The offset between the sample ids of consecutive targets. No target has this many samples.
IDS_PER_TARGET = 100_000


class RoundForecasts:
    """The forecasts of `source` as of `day` that `rules` accept. `notes` explains the omissions."""

    def __init__(
        self, db: Connection, workspace: Workspace, source: JobMetric, rules: Rules, day: date
    ) -> None:
        self.db, self.workspace, self.source, self.rules = db, workspace, source, rules
        self.notes: list[str] = []
        self._seasons: dict[date, dict[str, Floats]] = {}
        parameters = {"day": day, "job": source.job, "metric": source.metric}
        rows = fetch_frame(db, load_query("hubs/hub_forecasts"), parameters)
        if (rows["target_date"].drop_nulls().dt.weekday() != SATURDAY + 1).any():
            message = f"{source.job}: the hubs require weeks that end on Saturday"
            raise UserError(message, setting="week_ends_on")
        tasks = filter(None, map(rules.find_task, rules.targets))
        locations = [name for task in tasks for name in task.get_allowed_values("location")]
        rows = rows.with_columns(
            horizon=(pl.col("target_date") - rules.reference).dt.total_days() // 7,
            reason=pl.when(~pl.col("location").is_in(locations))
            .then(pl.lit("not among the hub's locations, which are FIPS codes and US"))
            .when(pl.col("as_of").is_null())
            .then(pl.lit("no forecast (see the fits table)"))
            .when("is_stale")
            .then(pl.lit("the data is stale"))
            .when(pl.col("as_of") <= rules.reference - WEEK)
            .then(pl.lit("last forecast in an earlier week")),
        )
        self._report_by_reason(rows, "reason", "left out")
        self.rows = rows.filter(pl.col("reason").is_null())
        self._report_by_reason(self.rows, "flag", "flagged")

    def check_data_age(self) -> str | None:
        """Return an error if most locations lack this round's release. If few do, note them."""
        released = self.rules.reference - WEEK
        ends = self.rows.select("location", "last_observed").unique()
        behind = ends.filter(pl.col("last_observed") < released)
        if 2 * len(behind) > len(ends):
            latest = behind.select(pl.col("last_observed").max()).item()
            return f"was forecast from data up to {latest}, before the release that adds {released}"
        self._add_note("flagged", behind, f"there is no value for {released}")
        return None

    def build_target_rows(self, target: str, task: Task) -> dict[str, pl.DataFrame]:
        """Return the rows of `target` by output type, as `task` specifies them."""
        self._check_units(target, task)
        kind = get_target(target).kind
        if kind == "weekly":
            return self._build_weekly_rows(target, task)
        if self._path_rows.is_empty():
            return {}
        if kind == "rate change":
            return {"pmf": self._build_rate_changes(task)}
        weeks = self._find_season_weeks(target)
        if not weeks:
            return {}
        if weeks[-1] not in self._seasons:
            self._seasons[weeks[-1]] = self._season.build_season_paths(weeks)
        seasons = self._seasons[weeks[-1]]
        self._report_missing("peaks", list(seasons), "no forecast reaches the season's end")
        if kind == "peak size":
            in_season = self.rows.filter(pl.col("target_date").is_in(weeks))
            return {"quantile": outputs.build_peak_size_rows(seasons, in_season)}
        return {"pmf": outputs.build_peak_week_rows(seasons, weeks)}

    def _build_weekly_rows(self, target: str, task: Task) -> dict[str, pl.DataFrame]:
        horizons = task.get_allowed_values("horizon")
        rows = self.rows.filter(pl.col("horizon").is_in(horizons))
        if rows.is_empty():
            self.notes.append("no forecast covers the horizons that the hub accepts")
            return {}
        if (max_horizon := rows.select(pl.col("horizon").max()).item()) < (last := max(horizons)):
            self.notes.append(
                f"the forecasts reach horizon {max_horizon}, and samples need {last}; "
                "raise the job's horizon"
            )
        by_type = {}
        if quantile := task.output_type.get("quantile"):
            levels = list(map(str, quantile.output_type_id.allowed))
            is_accepted = pl.col("output_type_id").is_in(levels)
            by_type["quantile"] = outputs.build_quantile_rows(rows).filter(is_accepted)
        if (sample := task.output_type.get("sample")) and sample.output_type_id_params:
            by_type["sample"] = self._build_samples(target, horizons, sample.output_type_id_params)
        return by_type

    def _build_samples(self, target: str, horizons: list[int], sampling: Sampling) -> pl.DataFrame:
        """Every sample must have the same horizons, so omit a late location's horizon -1."""
        ahead = [horizon for horizon in horizons if horizon >= 0]
        rows = self._path_rows.filter(pl.col("horizon").is_in(ahead))
        rows = rows.filter(pl.len().over("location") == len(ahead))
        if sampling.min_samples_per_task > PATH_COUNT:
            self.notes.append(f"left out samples: the hub requires more than {PATH_COUNT} paths")
            rows = rows.clear()
        first_id = self.rules.targets.index(target) * IDS_PER_TARGET + 1
        count = min(sampling.max_samples_per_task, PATH_COUNT)
        return outputs.build_sample_rows(rows, count, first_id)

    def _build_rate_changes(self, task: Task) -> pl.DataFrame:
        starts = self._season.get_week_paths(self.rules.reference - WEEK)
        populations = self.rules.populations
        locations = [location for location in starts if populations.get(location)]
        self._report_missing("rate changes", locations, "no population or no baseline value")
        horizons = list(outputs.RATE_BOUNDS.keys() & task.get_allowed_values("horizon"))
        is_selected = pl.col("location").is_in(locations) & pl.col("horizon").is_in(horizons)
        rows = self._path_rows.filter(is_selected)
        return outputs.build_rate_change_rows(rows, starts, populations)

    def _find_season_weeks(self, target: str) -> list[date]:
        """A hub lists only its latest season's weeks. A peak size can use the default season."""
        reference, is_size = self.rules.reference, get_target(target).kind == "peak size"
        names = [name for name in self.rules.targets if get_target(name).kind == "peak week"]
        listed = sorted(
            date.fromisoformat(week)
            for task in filter(None, map(self.rules.find_task, names))
            for output in task.output_type.values()
            for week in output.output_type_id.allowed
        )
        for weeks in (listed, get_default_season(reference) * is_size):
            if is_in_season(reference, weeks):
                return weeks
        self.notes.append(f"left out {target}: {reference} is not in the season of the hub's rules")
        return []

    def _check_units(self, target: str, task: Task) -> None:
        """Where a hub sets no maximum, its validation would accept a percentage as a proportion."""
        job, metric, unit = self.source
        largest, units = self.rows.select(pl.col("largest").max()).item(), task.get_units(target)
        is_percentage = any(sign in (unit or "").lower() for sign in ("%", "percent"))
        if units == "proportion" and (largest > 1 or is_percentage):
            raise UserError(
                f"{job}: '{target}' is a share from 0 to 1, but {metric} is a count or percentage",
                hint="forecast a metric that is a share",
            )
        if units == "count" and 0 < largest < 1:
            raise UserError(
                f"{job}: '{target}' is a count, but {metric} is a share",
                hint=t"choose another {Option('target')}",
            )

    @cached_property
    def _path_rows(self) -> pl.DataFrame:
        rows = self.rows.filter(pl.col("paths").is_not_null())
        reason = "no paths; run `wardcast run --force`"
        self._report_missing("all but quantiles", rows["location"].to_list(), reason)
        return rows

    @cached_property
    def _season(self) -> Season:
        return Season(self.db, load_settings(self.workspace.config), self.source, self._path_rows)

    def _report_missing(self, output: str, covered: Sequence[str], reason: str) -> None:
        missing = self.rows.filter(~pl.col("location").is_in(covered))
        self._add_note(f"left out {output} for", missing, reason)

    def _report_by_reason(self, rows: pl.DataFrame, column: str, prefix: str) -> None:
        for reason in rows[column].drop_nulls().unique().sort():
            self._add_note(prefix, rows.filter(pl.col(column) == reason), reason)

    def _add_note(self, prefix: str, rows: pl.DataFrame, reason: str) -> None:
        if locations := ", ".join(rows["location"].unique().sort()):
            self.notes.append(f"{prefix} {locations}: {reason}")
