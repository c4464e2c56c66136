"""The return types of `forecast` and `backtest`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from wardcast.api.arguments import to_list, use_argument_syntax
from wardcast.api.table_job import JOB_NAME, TableJob
from wardcast.api.time_columns import format_instants, publish_time_columns, to_local_labels
from wardcast.core.errors import UserError
from wardcast.core.files import replace_atomically
from wardcast.core.period_expressions import merge_time_columns, split_time_columns
from wardcast.forecasting.issued import IssuedForecasts
from wardcast.forecasting.panel import to_observation_rows
from wardcast.forecasting.scores import add_scores
from wardcast.models.contract import LEVELS, NAMED_LEVELS, find_level_index
from wardcast.models.ensemble.paths import PATH_COUNT
from wardcast.models.registry import ADJUSTED, BASELINE
from wardcast.planning.inputs import TARGET_KEY
from wardcast.planning.tables import Planner, list_bed_metrics
from wardcast.report.figure import FanChart, plot_fan_charts, to_data_url, to_png
from wardcast.settings.base import describe_unknown_name
from wardcast.sql import load_query

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CHARTS = 12

type Keys = Mapping[str, object]


@dataclass(frozen=True, repr=False)
class Result:
    """The forecasts from one as-of date. A notebook displays it as a chart, notes and a table.

    A method's `model` argument selects a fitted model. The default is the lead model, with any
    adjustments. If the data is finer than a day, tables also have `target_time`, in local time.
    """

    job: TableJob
    issued: IssuedForecasts

    @property
    def model(self) -> str:
        """The lead model's name."""
        return self.job.job.lead_model

    def to_polars(self, model: str | None = None) -> pl.DataFrame:
        """Return the columns of `wardcast forecast --format csv`."""
        values = pl.col("quantiles").arr
        bounds = {name: values.get(find_level_index(level)) for name, level in NAMED_LEVELS.items()}
        rows = self._get_rows(model).select(
            *TARGET_KEY, "steps", **bounds, note="flag", mean="mean"
        )
        return self._publish_rows(rows)

    def to_pandas(self, model: str | None = None) -> Any:
        """Return `to_polars()` as a pandas table."""
        return self.to_polars(model).to_pandas()

    def quantiles(self, model: str | None = None) -> pl.DataFrame:
        """Return metric, location, target_date, quantile and value, at 23 levels."""
        return self._publish_rows(_unpivot_quantiles(self._get_rows(model), TARGET_KEY))

    def paths(self) -> pl.DataFrame:
        """Return metric, location, path, target_date and value, for 200 sample paths."""
        rows = self.issued.to_path_rows().select(*TARGET_KEY, value="paths")
        rows = rows.with_columns(path=pl.int_ranges(1, PATH_COUNT + 1).list.to_array(PATH_COUNT))
        columns = "metric", "location", "path", "target_date", "value"
        return self._publish_rows(rows.explode("path", "value").select(columns).sort(columns[:-1]))

    def capacity_outlook(self) -> pl.DataFrame:
        """Return each series' probability of filling up, as in the `capacity_outlook` table."""
        if not self.job.job.capacities:
            raise UserError(
                "no capacity is known; pass capacity= to `forecast`", setting="capacity"
            )
        return self._publish_rows(self._create_planner().build_capacity_outlook())

    def bed_plan(self) -> pl.DataFrame:
        """Return the beds that each target date needs, as in the `bed_plan` table."""
        if not list_bed_metrics(self.job.settings, self.job.job):
            raise UserError("a bed plan needs a level metric, and capacity= or target_occupancy=")
        return self._publish_rows(self._create_planner().build_bed_plan())

    @use_argument_syntax
    def scenario(self, **changes: object) -> pl.DataFrame:
        """Return the forecast under a scenario. `changes` are its keys, with `start` for `from`."""
        return self._publish_rows(self._create_planner(changes).build_scenario_forecasts())

    def get_daily_peaks(self) -> pl.DataFrame:
        """Return each day's peak and its time, as in the `daily_peaks` table."""
        rows = self._create_planner().build_daily_peaks()
        return self._require_rows(rows, "a level at a frequency finer than a day", "day")

    @use_argument_syntax
    def staffing_plan(self, scenario: Keys | None = None, **keys: object) -> pl.DataFrame:
        """Return each shift's staff. `keys` are a staffing table's, `scenario` a scenario's."""
        rows = self._build_staffing_tables(scenario, keys)["staffing_plan"]
        return self._require_rows(rows, "a forecast of its metric", "shift")

    @use_argument_syntax
    def get_staff_establishment(self, scenario: Keys | None = None, **keys: object) -> pl.DataFrame:
        """Return the staff to employ in each month and year. Arguments are as above."""
        rows = self._build_staffing_tables(scenario, keys)["staff_establishment"]
        return self._require_rows(rows, "a daily forecast", "month")

    @use_argument_syntax
    def get_period_plan(self, scenario: Keys | None = None) -> pl.DataFrame:
        """Return totals, beds and cost by week, month and year, optionally under a `scenario`."""
        rows = self._create_planner(scenario).build_period_plan()
        return self._require_rows(rows, "a daily level or flow", "week")

    def get_discharge_plan(self) -> pl.DataFrame:
        """Return the discharges that end each day at the target occupancy."""
        rows = self._create_planner().build_discharge_plan()
        return self._require_rows(rows, "daily occupancy, admissions and a capacity", "day")

    def get_components(self) -> pl.DataFrame:
        """Return the components of each median, as in the `forecast_components` table."""
        rows = self.issued.to_component_rows().select(*TARGET_KEY, "component", "value")
        return self._publish_rows(rows.sort(TARGET_KEY, maintain_order=True))

    def notes(self) -> list[str]:
        """Return the forecasts' flags, and the reason for each missing forecast."""
        series, notes = self.issued.origin.panel.series, self.issued.collect_flags(self.model)
        notes |= self.issued.collect_flags(ADJUSTED) if ADJUSTED in self.issued.forecasts else {}
        reasons = self.issued.forecasts[self.model].get_missing_reasons()
        notes |= {row: f"no forecast: {reason}" for row, reason in reasons.items()}
        by_note: dict[str, list[str]] = {}
        for row, note in sorted(notes.items()):
            by_note.setdefault(note, []).append(f"{series.metrics[row]} at {series.locations[row]}")
        return [
            f"{names[0] if len(names) == 1 else f'{len(names):,} series'}: {note}"
            for note, names in by_note.items()
        ]

    def plot(
        self,
        location: str | list[str] | None = None,
        metric: str | list[str] | None = None,
        model: str | None = None,
    ) -> Figure:
        """Return a matplotlib figure of the first 12 series that match the arguments."""
        zone = self.job.panels.time_zone
        rows = to_local_labels(
            merge_time_columns(self.to_polars(model), self.job.panels.frequency), zone
        )
        for column, names in {"location": location, "metric": metric}.items():
            for name in set(to_list(names or [])) - set(rows[column]):
                raise UserError(describe_unknown_name(column, str(name), set(rows[column])))
            rows = rows.filter(pl.col(column).is_in(to_list(names))) if names else rows
        groups = rows.partition_by("metric", "location", as_dict=True)
        series, charts = self.issued.origin.panel.series, []
        for key, forecast in list(groups.items())[:MAX_CHARTS]:
            history = to_observation_rows(series.select_rows([series.find(*map(str, key)) or 0]))
            charts.append(FanChart(f"{key[1]}: {key[0]}", to_local_labels(history, zone), forecast))
        label = f"The first {len(charts)} of {len(groups):,} series. " * (len(groups) > len(charts))
        return plot_fan_charts(charts, label)

    def save(self, path: str | Path, quantiles: bool = False) -> None:
        """Write a .csv, .parquet, .xlsx, .png or .html file; with `quantiles`, all 23 of them."""
        # Imported here, because a forecast alone needs neither DuckDB nor Plotly.
        from wardcast.api.outputs import validate_output_path

        path = Path(path)
        validate_output_path(path, self.job.loaded.source.path, quantiles)
        try:
            with replace_atomically(path) as temporary_path:
                self._write_file(temporary_path, quantiles)
        except OSError as error:
            raise UserError(f"{path} cannot be written: {error.strerror}") from None

    def _write_file(self, path: Path, has_quantiles: bool) -> None:
        from wardcast.api.outputs import open_memory_warehouse
        from wardcast.report import exports, page, workbook
        from wardcast.warehouse.repositories.planning import read_exported_tables

        match suffix := path.suffix.lower():
            case ".png":
                path.write_bytes(to_png(self.plot()))
            case ".html":
                with open_memory_warehouse(self.job, self.issued, True) as db:
                    page.write_report(db, path)
            case ".xlsx":
                extra = {"quantiles": self.quantiles()} if has_quantiles else {}
                with open_memory_warehouse(self.job, self.issued) as db:
                    workbook.write_workbook(db, read_exported_tables(db) | extra, path)
            case _:
                rows = self.quantiles() if has_quantiles else self.to_polars()
                exports.write_table(format_instants(rows) if suffix == ".csv" else rows, path)

    def __repr__(self) -> str:
        title = f"Forecast by {self.model} as of {self.job.format_moment(self.issued.origin.as_of)}"
        return "\n".join([title, *self.notes(), str(self.to_polars().drop("note"))])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes())
        image = f'<img alt="The forecasts" src="{to_data_url(self.plot())}">'
        return image + notes + self.to_polars().drop("note")._repr_html_()

    def _get_rows(self, model: str | None) -> pl.DataFrame:
        if model is not None and model not in self.issued.forecasts:
            raise UserError(describe_unknown_name("model", model, self.issued.forecasts))
        return self.issued.to_rows(model) if model else self.issued.to_published_rows()

    def _publish_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        return publish_time_columns(rows, self.job.panels.time_zone)

    def _require_rows(self, rows: pl.DataFrame, requirement: str, period: str) -> pl.DataFrame:
        if rows.is_empty():
            raise UserError(
                f"the plan is empty: it needs {requirement}, and a whole {period} after as_of",
                code="empty_plan",
                hint="use a longer horizon, or set as_of if the data ends in the past",
            )
        return self._publish_rows(rows)

    def _create_planner(
        self, scenario: Keys | None = None, staffing: Keys | None = None
    ) -> Planner:
        settings = self.job.extend_settings(scenarios=scenario, staffing=staffing)
        inputs = self.job.build_planning_inputs(self.issued, settings)
        return Planner(inputs, settings.scenarios.get(JOB_NAME))

    def _build_staffing_tables(self, scenario: Keys | None, keys: Keys) -> dict[str, pl.DataFrame]:
        planner = self._create_planner(scenario, keys)
        return planner.build_staffing_tables(planner.settings.staffing[JOB_NAME])


@dataclass(frozen=True, repr=False)
class Backtest:
    """The forecasts of every fitted model on several as-of dates. It displays as its scores."""

    job: TableJob
    issued: Sequence[IssuedForecasts]

    def scores(self) -> pl.DataFrame:
        """Return the columns of the `model_scores` table: one row for each metric and model."""
        import duckdb

        from wardcast.warehouse.connection import fetch_frame

        with duckdb.connect(config={"temp_directory": ""}) as db:
            db.register("forecast_errors", self.errors())
            return fetch_frame(db, load_query("score/model_scores"), {"baseline": BASELINE})

    def errors(self) -> pl.DataFrame:
        """Return each forecast that has an observed value, as in the `forecast_errors` table."""
        truth = to_observation_rows(self.job.build_origin(self.job.now).panel.series)
        truth = truth.rename({"date": "target_date", "value": "observed"})
        rows = self._get_rows().join(truth, on=TARGET_KEY, maintain_order="left")
        keys = "mode", "job", "model", "metric", "location", "as_of", "target_date", "steps"
        scores = add_scores(rows.select(*keys, "observed", "quantiles")).with_columns(
            error=(error := pl.col("median") - pl.col("observed")), squared_error=error**2
        )
        return split_time_columns(scores, self.job.panels.time_zone)

    def quantiles(self) -> pl.DataFrame:
        """Return model, as_of, metric, location, target_date, quantile and value."""
        rows = _unpivot_quantiles(self._get_rows(), ["model", "as_of", *TARGET_KEY])
        return publish_time_columns(rows, self.job.panels.time_zone)

    def __repr__(self) -> str:
        return f"Backtest on {len(self.issued)} origins\n{self.scores().drop('mode', 'job')}"

    def _repr_html_(self) -> str:
        return self.scores().drop("mode", "job")._repr_html_()

    def _get_rows(self) -> pl.DataFrame:
        return pl.concat(item.to_rows(model) for item in self.issued for model in item.forecasts)


def _unpivot_quantiles(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    levels = pl.lit(LEVELS.tolist(), pl.Array(pl.Float64, len(LEVELS)))
    return rows.select(*keys, quantile=levels, value="quantiles").explode("quantile", "value")
