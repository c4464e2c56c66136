"""`forecast` and `backtest`, on simulated tables."""

import doctest
import runpy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import wardcast
from support.common import ROOT
from support.harness import make_ward_rows, to_date
from wardcast.api.arguments import use_argument_syntax
from wardcast.core.errors import Option

ROWS = make_ward_rows(60)
FAST_OPTIONS = {"as_of": to_date(59), "horizon": 3, "models": "baseline"}


def forecast_constant(panel):
    return np.full((len(panel.series), panel.max_steps, 23), 50.0)


@pytest.mark.parametrize("name", ["forecast", "backtest", "score"])
def test_docstring_examples_pass(name):
    [example] = doctest.DocTestFinder().find(getattr(wardcast, name), globs={})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_reference_page_is_up_to_date():
    reference = runpy.run_path(str(ROOT / "docs" / "generate_python_reference.py"))
    assert reference["PAGE"].read_text() == reference["render_page"](), "run `make docs`"


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.lazy,
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_pandas,
        lambda rows: rows.to_pandas().set_index(["date", "ward"]),
        lambda rows: rows.to_pandas().astype(object).sample(frac=1, random_state=0),
        lambda rows: rows.to_pandas().assign(date=lambda t: t["date"].dt.tz_localize("Asia/Tokyo")),
        lambda rows: rows.to_pandas().assign(date=lambda t: t["date"].dt.to_period("D")),
    ],
    ids=["lazy", "arrow", "pandas", "indexed", "objects", "zoned", "periods"],
)
def test_forecast_is_identical_for_every_table_type(convert, tmp_path):
    ROWS.write_csv(tmp_path / "beds.csv")
    expected = wardcast.forecast(tmp_path / "beds.csv", **FAST_OPTIONS).quantiles()
    assert expected.shape == (2 * 3 * 23, 5)
    assert_frame_equal(wardcast.forecast(convert(ROWS), **FAST_OPTIONS).quantiles(), expected)


def test_forecast_recognises_unique_id_ds_y_layout():
    rows = ROWS.select(unique_id=pl.col("ward").rank("dense"), ds="date", y="beds", price=3)
    frame = wardcast.forecast(rows, **FAST_OPTIONS).to_pandas()
    assert isinstance(frame, pd.DataFrame)
    assert set(zip(frame["metric"], frame["location"], strict=True)) == {("y", "1"), ("y", "2")}


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        ([1, 2], {}, "a list is not a table"),
        ("nowhere.csv", {}, "does not exist"),
        (pl.DataFrame(), {}, "is empty"),
        (ROWS, {"locaton": "ward"}, "did you mean 'location'"),
        (ROWS, {"value": "cots"}, "has no column 'cots'"),
        (ROWS, {"kind": "stock"}, "kind: Input should be"),
        (ROWS, {"horizon": 0}, "horizon"),
        (ROWS, {"as_of": "3 May"}, "as_of must be an ISO date"),
        (ROWS, {"as_of": "2999-01-01"}, "in the future"),
        (ROWS, {"models": "xgbost"}, "did you mean 'xgboost'"),
        (ROWS, {"models": {"baseline": forecast_constant}}, "wardcast's own"),
        (ROWS, {"models": [lambda panel: 1, lambda panel: 2]}, "two models are called"),
        (ROWS, {"models": {"mine": lambda panel: np.zeros(3)}}, r"the shape \(3,\)"),
    ],
)
def test_forecast_raises_user_error_on_invalid_input(table, arguments, message):
    with pytest.raises(wardcast.UserError, match=message):
        wardcast.forecast(table, **FAST_OPTIONS | arguments)


def test_error_writes_options_as_keyword_arguments():
    @use_argument_syntax
    def raise_error():
        raise wardcast.UserError(t"{Option('date_order', 'day-first')}, {Option('sum', True)}")

    with pytest.raises(wardcast.UserError, match=r'^date_order="day-first", sum=True$'):
        raise_error()


def test_excluded_rows_warn_at_caller_line():
    rows = ROWS.with_columns(beds=pl.when(pl.row_index() == 5).then(-1).otherwise("beds"))
    with pytest.warns(UserWarning, match="line 7: the value is negative") as records:
        wardcast.forecast(rows, **FAST_OPTIONS)
    assert records[0].filename == __file__


def test_result_renders_html_with_escaped_names():
    rows = ROWS.with_columns(pl.col("ward").replace({"A": "<script>$x^$"}))
    result = wardcast.forecast(rows, **FAST_OPTIONS)
    assert "<img" in result._repr_html_() and "<script>" not in result._repr_html_()
    assert "Forecast by baseline" in repr(result)
    [axes] = result.plot(location="B").axes
    plotted = axes.lines[-1].get_ydata().tolist()
    assert plotted == result.to_polars().filter(location="B")["median"].to_list()


def test_backtest_isolates_failing_custom_model():
    def overwrite_panel(panel):
        panel.series.values[:] = 0

    with pytest.warns(UserWarning, match="overwrite_panel failed"):
        result = wardcast.backtest(
            ROWS, [to_date(40), to_date(50)], horizon=3, models=[forecast_constant, overwrite_panel]
        )
    scores = {row["model"]: row for row in result.scores().to_dicts()}
    truth = ROWS.filter(pl.col("date").is_in([to_date(n) for n in (41, 42, 43, 51, 52, 53)]))
    assert scores.keys() == {"baseline", "forecast_constant"}
    assert scores["forecast_constant"]["mae"] == pytest.approx((truth["beds"] - 50).abs().mean())
