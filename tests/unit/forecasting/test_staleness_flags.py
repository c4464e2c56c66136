import polars as pl

import wardcast
from support.harness import make_ward_rows, to_date


def test_forecast_flags_a_late_series():
    rows = pl.concat([make_ward_rows(60, ["A"]), make_ward_rows(42, ["B"])])
    result = wardcast.forecast(rows, horizon=2, models="baseline", as_of=to_date(59)).to_polars()
    flags = dict(result.select("location", "note").rows())
    assert flags["A"] is None
    assert flags["B"] == (
        f"late: its last value is dated {to_date(41)}, and more was due by {to_date(51)}"
    )
