import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from support.common import require_shared_path
from support.harness import make_ward_rows
from wardcast.core.errors import UserError
from wardcast.models.contract import MEDIAN
from wardcast.settings.config import load_settings, parse_settings
from wardcast.settings.job import Job
from wardcast.studies import distributed_lags, mixed_frequency, monthly_windows
from wardcast.studies.dataset import Dataset, StudyOptions
from wardcast.studies.parallel import map_tasks


def to_observations(rows, **metrics):
    """Return wide rows as observations, with each metric taken from a column."""
    wide = rows.select("location", pl.col("date").cast(pl.Date), **metrics)
    rows = wide.unpivot(index=["location", "date"], variable_name="metric")
    return rows.cast({"value": pl.Float64}).drop_nulls()


def make_lag_dataset(tmp_path, **options):
    rows = pl.read_csv(
        require_shared_path("data/reference/dlm_uk_us_2021.csv"), try_parse_dates=True
    )
    columns = {
        "hospital": "hosp_patients",
        "hospital_per_million": "hosp_patients_per_million",
        "vaccinated": "people_vaccinated_per_hundred",
    }
    metrics = {name: {"column": column} for name, column in columns.items()}
    source = {"path": "rows.csv", "frequency": "day", "date": "date", "metrics": metrics}
    job = {"metrics": ["hospital"], "horizon": 7, "drivers": ["vaccinated"]}
    settings = parse_settings({"sources": {"study": source}, "jobs": {"job": job}}, tmp_path, "")
    observations = to_observations(rows.rename({"iso_code": "location"}), **columns)
    return Dataset(settings, observations, StudyOptions(repeats=2, **options))


def make_spending_dataset(**options):
    pack = require_shared_path("bench/packs/au-health-spending")
    health = pl.read_parquet(pack / "health.parquet")
    sentiment = pl.read_parquet(pack / "sentiment.parquet").with_columns(location=pl.lit("all"))
    rows = [
        to_observations(health, health_spending_index="health_spending_index"),
        to_observations(sentiment, sentiment="sentiment"),
    ]
    return Dataset(load_settings(pack / "wardcast.toml"), pl.concat(rows), StudyOptions(**options))


def to_records(table):
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def test_distributed_lags_reports_published_and_reproduced_effects(tmp_path):
    results = distributed_lags.reproduce_study(make_lag_dataset(tmp_path), workers=1)
    lags, effects, errors = map(to_records, results.tables)
    assert [(row["series"], row["first row"], row["rows"]) for row in lags] == [
        ("GBR hospital_per_million", "2021-04-13", 49),
        ("USA hospital_per_million", "2021-04-13", 49),
    ]
    sums = [(row["effect"], row["published"]) for row in effects if row["lag"] == "sum"]
    assert np.array(sums) == pytest.approx(
        np.array([[5.1185, 5.1315], [3.8723, 3.8788]]), abs=0.002
    )
    assert len(errors) == 2 * 4
    for row in errors:
        assert row["ReMSE"] == pytest.approx(row["MSFE chosen"] / row["MSFE all"], abs=0.001)
    assert "inside the test week" in results.format_text(is_simulated=False).replace("\n", " ")


def test_distributed_lags_omits_published_figures_for_other_dates(tmp_path):
    dataset = make_lag_dataset(tmp_path, locations=["GBR"], until=date(2021, 6, 1))
    lags, effects, _ = map(to_records, distributed_lags.reproduce_study(dataset, workers=1).tables)
    assert [(row["test ends"], row["published lags"]) for row in lags] == [("2021-06-01", "")]
    assert {row["published"] for row in effects} == {None}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"metrics": ["hospitl"]}, "did you mean 'hospital'"),
        ({"locations": ["GB"]}, "did you mean 'GBR'"),
        ({"until": date(2020, 1, 1)}, "starts on 2021-03-23"),
        ({"until": date(2021, 4, 1)}, "no series suits the study"),
        ({"until": date(2021, 5, 12)}, "complete days to train on"),
    ],
)
def test_invalid_study_option_raises_user_error(tmp_path, options, expected):
    with pytest.raises(UserError, match=expected):
        distributed_lags.reproduce_study(make_lag_dataset(tmp_path, **options), workers=1)


def test_mixed_frequency_rolls_twelve_windows_and_matches_an_independent_ar():
    dataset = make_spending_dataset(locations=["NSW", "VIC"])
    results = mixed_frequency.reproduce_study(dataset, workers=1)
    (nsw, vic, mean), by_day = map(to_records, results.tables)
    values = (
        dataset.filter_metrics(["health_spending_index"])
        .filter(location="NSW")
        .sort("date")["value"]
    )
    errors = [
        np.polyval(
            np.polyfit(values[end - 18 : end - 1], values[end - 17 : end], 1), values[end - 1]
        )
        - values[end]
        for end in range(len(values) - 12, len(values))
    ]
    assert (nsw["location"], nsw["months"]) == ("NSW", 12)
    assert nsw["ar"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-4)
    assert mean["bma"] == pytest.approx((nsw["bma"] + vic["bma"]) / 2)
    assert [row["days known"] for row in by_day] == [0, 10, 20, 31]
    assert set(results.figures) == {"rmse", "forecasts", "almon_weights"}


def test_backtest_windows_ignores_test_month_and_later_drivers():
    dataset = make_spending_dataset()
    job = Job(metrics=["health_spending_index"], drivers=["sentiment"], locations=["NT"], horizon=1)
    month = date(2020, 8, 1)

    def forecast_medians(is_changed):
        value = pl.when(is_changed).then(2 * pl.col("value")).otherwise("value")
        changed = Dataset(
            dataset.settings, dataset.observations.with_columns(value=value), StudyOptions()
        )
        panels = changed.create_panel_builder(job)
        series = panels.build_series(job.metrics, month + timedelta(30), "month")
        forecasts = monthly_windows.backtest_windows(panels, series, workers=1).forecasts
        return {
            day: [each.quantiles[2, 0, MEDIAN] for each in windows[-1].values()]
            for day, windows in forecasts.items()
        }

    before = forecast_medians(pl.lit(False))
    after = forecast_medians(
        (pl.col("date") == month) & (pl.col("metric") != "sentiment")
        | (pl.col("date") > month + timedelta(9))
    )
    assert [before[day] == after[day] for day in before] == [True, True, False, False]


def test_workers_return_results_in_order():
    assert map_tasks("Sizes", abs, [-3, 1, -2], workers=2) == [3, 1, 2]


def test_the_command_reads_the_warehouse_and_labels_simulated_data(project):
    assert "run `wardcast run` first" in project.command("reproduce", "gaussian-process").err
    project.configure(service={"is_simulated": True})
    rows = make_ward_rows(100)
    project.write(rows)
    project.run(99)

    result = project.command("reproduce", "gaussian-process", "--until", "2024-03-31")
    assert result.code == 0
    assert result.out.startswith("Simulated data.")
    observed = re.findall(r"^B beds +2024-04-0\d .* (\d+)$", result.out, re.MULTILINE)
    assert list(map(int, observed)) == rows.filter(ward="B")["beds"][91:96].to_list()
    figure = project.root / "exports/gaussian-process/forecasts.png"
    assert figure.read_bytes().startswith(b"\x89PNG")

    for study, expected in [
        ("mixed-frequency", "by month"),
        ("distributed-lags", "needs a driver"),
    ]:
        result = project.command("reproduce", study)
        assert (result.code, expected in result.err) == (2, True)
