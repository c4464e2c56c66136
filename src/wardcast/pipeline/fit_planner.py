"""Select the dates, models and series that a run must fit for a job."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import numpy as np

from wardcast.core.fingerprint import compute_fingerprint
from wardcast.core.time_index import Moment, to_moment, to_source_moment
from wardcast.forecasting.change_attribution import Forecaster, attribute_change
from wardcast.forecasting.engine import ForecastPlan
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.forecasting.panel import Origin, PanelBuilder
from wardcast.forecasting.staleness_flags import build_flagged_origin
from wardcast.forecasting.user_models import resolve_job_models
from wardcast.ingest.loading.series_breaks import find_changed_metrics, read_stored_definitions
from wardcast.models.registry import ADJUSTED
from wardcast.pipeline.run import Run
from wardcast.settings.frequency_defaults import FREQUENCY_DEFAULTS
from wardcast.warehouse.connection import open_transaction
from wardcast.warehouse.repositories import fits, planning
from wardcast.warehouse.repositories.forecasts import write_components, write_forecasts
from wardcast.warehouse.repositories.observations import read_elapsed_stays, read_versions


class FitPlanner:
    """The forecast plans of the job `name` in `run`, and the storage of their results."""

    def __init__(self, run: Run, name: str) -> None:
        self.run, self.name = run, name
        self.job = job = run.settings.jobs[name]
        versions = read_versions(run.db, run.settings, self._list_compatible_inputs())
        elapsed_stays = read_elapsed_stays(run.db, job.metrics)
        self.panels = PanelBuilder(run.settings, job, versions, elapsed_stays)
        requested = list(run.request.models or ())
        self.models = resolve_job_models(run.settings, job, self.panels.frequency, requested)
        self.now = self._convert_moment(run.now)
        self.live_origin = build_flagged_origin(self.now, self.panels, run.settings)
        origins = set(map(self._convert_moment, run.request.origins))
        self.backtest_dates = sorted(origins or self._choose_initial_backtests())
        self.stored_fingerprints = fits.read_fingerprints(run.db, name)
        # The current input fingerprint of each model whose live forecast is outdated.
        self.outdated = self._find_outdated_models()

    def __len__(self) -> int:
        """Return an upper bound on the number of plans."""
        return len(self.backtest_dates) + bool(self.outdated)

    def __iter__(self) -> Iterator[ForecastPlan]:
        """Yield the plans in date order, building each panel lazily."""
        for day in self.backtest_dates:
            if origin := build_flagged_origin(day, self.panels, self.run.settings):
                yield ForecastPlan.create_backtest(self.name, origin, self.models)
        if self.live_origin and self.outdated:
            yield self._build_live_plan(self.live_origin)

    def store_forecasts(self, issued: IssuedForecasts) -> None:
        """Store `issued`, except for up-to-date members that were refit only for their combiner."""
        db, forecasts = self.run.db, issued.forecasts
        is_live = issued.mode == "live"
        retained = {name: forecasts[name] for name in (self.outdated if is_live else forecasts)}
        with open_transaction(db):
            is_adjusted = ADJUSTED in forecasts and self.job.lead_model in retained
            adjusted = {ADJUSTED: forecasts[ADJUSTED]} if is_adjusted else {}
            write_forecasts(db, self.run.id, replace(issued, forecasts=retained | adjusted))
            if is_live and self.job.lead_model in retained:
                planning.write_paths(db, issued)
                write_components(db, issued)
            for name in retained if is_live else ():
                needed = [name, *self.models[name].members]
                has_failed = any(forecasts[each].failed for each in needed if each in forecasts)
                fingerprint = None if has_failed else self.outdated[name]
                fits.set_fingerprint(db, self.name, name, fingerprint)

    def store_change_attribution(self, issued: IssuedForecasts, forecast: Forecaster) -> None:
        """Store why the lead model's forecast in `issued` differs from that of its previous date.

        `forecast` refits the model on the intermediate panels.
        """
        run, lead = self.run, self.job.lead_model
        frequency, stored = self.panels.frequency, self.stored_fingerprints.get(lead)
        previous = planning.read_previous_forecast(run.db, self.name, frequency, lead, self.now)
        changes = None
        if len(previous):
            old_origin = build_flagged_origin(previous["as_of"][0], self.panels, run.settings)
            if old_origin and self._compute_fingerprints(old_origin)[lead] == stored:
                old_origin = None
            changes = attribute_change(
                self.panels, self.models, issued, previous, old_origin, forecast
            )
        with open_transaction(run.db):
            planning.write_changes(run.db, self.name, self.now, changes, self.panels.time_zone)

    def _convert_moment(self, moment: Moment) -> Moment:
        """A daily job follows the service's calendar, whatever the zone of its source."""
        return to_source_moment(moment, self.panels.frequency, self.run.time_zone)

    def _list_compatible_inputs(self) -> list[str]:
        """Return the job's inputs, except metrics whose settings contradict their stored values."""
        run, inputs = self.run, self.run.settings.list_model_inputs(self.job)
        definitions = read_stored_definitions(run.db)
        for name, source in run.settings.sources.items():
            for metric, fields in find_changed_metrics(source, definitions).items():
                if metric in inputs:
                    inputs = [each for each in inputs if each != metric]
                    reason = f"its stored values have another {' and '.join(fields)}"
                    message = f"{metric} is excluded until {name} loads: {reason}"
                    run.record_warning("job", self.name, message)
        return inputs

    def _compute_fingerprints(self, origin: Origin) -> dict[str, str]:
        adjustments = origin.adjustments.values()
        inputs_hash = compute_fingerprint(origin.panel, origin.stale, origin.flags, origin.totals)
        return {
            name: compute_fingerprint(
                inputs_hash,
                model,
                [self.models.get(member) for member in model.members],
                # Only the lead model has paths and adjustments.
                name == origin.lead_model and [dict(each) for each in adjustments],
            )
            for name, model in self.models.items()
        }

    def _find_outdated_models(self) -> dict[str, str]:
        if self.live_origin is None or self.run.request.mode != "live":
            return {}
        stored = {} if self.run.request.force else self.stored_fingerprints
        current = self._compute_fingerprints(self.live_origin)
        return {name: value for name, value in current.items() if stored.get(name) != value}

    def _build_live_plan(self, origin: Origin) -> ForecastPlan:
        run, series = self.run, origin.panel.series
        needed = {each for name in self.outdated for each in (name, *self.models[name].members)}
        models = {name: model for name, model in self.models.items() if name in needed}
        if run.request.force:
            return ForecastPlan(self.name, "live", origin, models)
        keys = list(
            zip(
                series.metrics,
                series.locations,
                map(to_moment, series.dates[series.last]),
                strict=True,
            )
        )
        attempted = fits.read_attempted_stale_series(run.db, self.name, list(self.outdated))
        rows = [row for row in origin.stale if keys[row] in attempted]
        # A series that was already attempted today retains its row in `fits`.
        attempted_today = fits.read_attempted_series(run.db, self.name, run.day)
        reasons = {
            row: f"{origin.stale[row]}, and it is forecast from there only once"
            for row in rows
            if keys[row][:2] not in attempted_today
        }
        return ForecastPlan(self.name, "live", origin.exclude_rows(rows), models, reasons)

    def _choose_initial_backtests(self) -> list[Moment]:
        """Return backtest dates for a job's first run, early enough to observe all targets."""
        run, frequency = self.run, self.panels.frequency
        if self.live_origin is None or fits.has_run_live(run.db, self.name):
            return []
        series, horizon = self.live_origin.panel.series, self.job.horizon
        delay = max(self.panels.metrics[metric].publication_delay for metric in self.job.metrics)
        # Count back from the median end, so that series that have ended are also scored.
        median_end = np.sort(series.last)[len(series) // 2]
        period = series.time_index.period
        delay_periods = delay // period.max_days * (period.cycle if period.is_subdaily else 1)
        indices = (
            median_end
            - horizon
            - delay_periods
            - np.arange(FREQUENCY_DEFAULTS[frequency].initial_backtests) * -(-horizon // 2)
        )
        index, labels = series.time_index, series.dates[indices[indices >= 0]]
        ends = map(to_moment, labels if period.is_subdaily else index.to_last_days(labels))
        attempted = fits.read_attempted_dates(run.db, self.name, list(self.models))
        dates = {end + timedelta(days=delay) for end in ends} - attempted
        return sorted(day for day in dates if day < self.now)
