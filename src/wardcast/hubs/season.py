"""Sample paths over a season: reported weeks, the issued forecast, and an extension beyond it.

Shapes use W for weeks and P for paths.
"""

from collections.abc import Sequence
from datetime import date

import numpy as np
import polars as pl

from wardcast.core.errors import UserError
from wardcast.forecasting.engine import ForecastPlan, execute_plans_in_memory
from wardcast.forecasting.panel import Origin, PanelBuilder
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.hubs.rounds import WEEK
from wardcast.hubs.targets import JobMetric
from wardcast.models.contract import Floats
from wardcast.models.ensemble.paths import PATH_COUNT
from wardcast.models.preprocess.late_reports import correct_late_reports
from wardcast.settings.config import Settings
from wardcast.warehouse.connection import Connection
from wardcast.warehouse.repositories.observations import read_versions

# By location and week, the (P,) values.
type Paths = dict[str, dict[date, Floats]]


class Season:
    """The paths of the metric `source`, from the data known on the as-of date of `forecasts`."""

    def __init__(
        self, db: Connection, settings: Settings, source: JobMetric, forecasts: pl.DataFrame
    ) -> None:
        if source.job not in settings.jobs:
            message = f"job '{source.job}' is no longer in the settings"
            raise UserError(message, hint="run `wardcast run`")
        self.settings, self.source = settings, source
        self.job = settings.jobs[source.job]
        self.day: date = forecasts.select(pl.col("as_of").max()).item()
        self.versions = read_versions(db, settings, settings.list_model_inputs(self.job))
        self.issued = _group_by_week(forecasts)
        self.reported = self._build_reported_paths()

    def get_week_paths(self, week: date) -> dict[str, Floats]:
        """Return the (P,) values of `week` at each location where it is reported or forecast."""
        known = {name: self.reported[name] | paths for name, paths in self.issued.items()}
        return {location: paths[week] for location, paths in known.items() if week in paths}

    def build_season_paths(self, weeks: Sequence[date]) -> dict[str, Floats]:
        """Return (W, P) paths over `weeks` at the locations that reach the last. Gaps are NaN."""
        is_short = any(max(paths) < weeks[-1] for paths in self.issued.values())
        extended = self._forecast_until(weeks[-1]) if is_short else {}
        gap, seasons = np.full(PATH_COUNT, np.nan), {}
        for location, issued in self.issued.items():
            paths = self.reported[location] | extend_paths(issued, extended.get(location, {}))
            if max(paths) >= weeks[-1] and not paths.keys().isdisjoint(weeks):
                seasons[location] = np.stack([paths.get(week, gap) for week in weeks])
        return seasons

    def _build_origin(self, horizon: int) -> Origin:
        job = self.job.model_copy(update={"horizon": horizon})
        if origin := PanelBuilder(self.settings, job, self.versions).build_origin(self.day):
            return origin
        raise UserError(
            f"{self.source.job} has changed since its forecast", hint="run `wardcast run`"
        )

    def _build_reported_paths(self) -> Paths:
        """The hubs score final values, so recent values are corrected for late reports."""
        panel = self._build_origin(self.job.horizon).panel
        series, corrected = panel.series, correct_late_reports(panel).values
        reported: Paths = {location: {} for location in self.issued}
        for location, weeks in reported.items():
            if (row := series.find(self.source.metric, location)) is not None:
                for index in np.flatnonzero(np.isfinite(corrected[row])):
                    week = series.dates[index].item()
                    weeks[week] = np.broadcast_to(corrected[row, index], PATH_COUNT)
        return reported

    def _forecast_until(self, last: date) -> Paths:
        """Refit the job's lead model with a horizon that reaches the week `last`."""
        name, lead = self.source.job, self.job.lead_model
        models = resolve_job_models(self.settings, self.job, "week", [lead])
        plan = ForecastPlan(name, "live", self._build_origin((last - self.day) // WEEK + 1), models)
        [issued] = execute_plans_in_memory([plan], self.settings.service.workers)
        return _group_by_week(issued.to_path_rows().filter(metric=self.source.metric))


def extend_paths(issued: dict[date, Floats], extended: dict[date, Floats]) -> dict[date, Floats]:
    """Extend each `issued` path by the growth of the `extended` path of equal rank at the join."""
    last_week = max(issued)
    if last_week not in extended:
        return issued
    partner = np.argsort(extended[last_week], kind="stable")[issued[last_week].argsort().argsort()]
    # Adding 1 lets a path grow from zero.
    scale = (issued[last_week] + 1) / (extended[last_week][partner] + 1)
    return issued | {
        week: np.maximum((values[partner] + 1) * scale - 1, 0)
        for week, values in extended.items()
        if week > last_week
    }


def _group_by_week(rows: pl.DataFrame) -> Paths:
    return {
        location: dict(zip(group["target_date"], group["paths"].to_numpy(), strict=True))
        for (location,), group in rows.group_by("location", maintain_order=True)
    }
