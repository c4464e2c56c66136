import polars as pl
import pytest

import wardcast
from support.harness import make_ward_rows, to_date

LEVELS = [0.1, 0.25, 0.5, 0.75, 0.9]


def make_forecast(location, values):
    columns = {"location": location, "target_date": to_date(0), "quantile": LEVELS, "value": values}
    return pl.DataFrame(columns)


FORECASTS = pl.concat([make_forecast("B", [-2, 1, 2, 2, 4]), make_forecast("C", [-2, 0, 3, 3, 4])])
TRUTH = pl.DataFrame({"location": ["B", "C"], "date": to_date(0), "value": [-15, 22]})


def test_score_matches_published_wis():
    scores = wardcast.score(FORECASTS.to_pandas(), TRUTH.to_arrow())
    assert scores["wis"].to_list() == pytest.approx([15.34, 19.14])
    assert scores.select("median", "in_50", "in_95").rows() == [(2, False, None), (3, False, None)]


def test_score_of_result_matches_backtest():
    rows = make_ward_rows(60)
    backtest_result = wardcast.backtest(rows, [to_date(50)], horizon=3, models="baseline")
    result = wardcast.forecast(rows, as_of=to_date(50), horizon=3, models="baseline")
    assert wardcast.score(result, rows)["wis"].mean() == pytest.approx(
        backtest_result.scores()["wis"][0]
    )


@pytest.mark.parametrize(
    ("forecasts", "truth", "message"),
    [
        (FORECASTS.drop("quantile"), TRUTH, "no column 'quantile'"),
        (FORECASTS[1:], TRUTH, "one finite value at each"),
        (pl.concat([FORECASTS, FORECASTS]), TRUTH, "one finite value at each"),
        (make_forecast("B", [5, 4, 3, 2, 1]), TRUTH, "non-decreasing order"),
        (FORECASTS.with_columns(pl.col("quantile") * 100), TRUTH, "between 0 and 1"),
        (FORECASTS, TRUTH[:1].drop("location"), "several locations"),
        (FORECASTS, TRUTH.with_columns(location=pl.lit("B")), "several values"),
        (FORECASTS, TRUTH.with_columns(date=to_date(1)), "no forecast has a truth"),
    ],
)
def test_score_rejects_invalid_input(forecasts, truth, message):
    with pytest.raises(wardcast.UserError, match=message):
        wardcast.score(forecasts, truth)
