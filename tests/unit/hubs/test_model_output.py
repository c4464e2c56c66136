import polars as pl
import pytest

from support.harness import to_date
from support.hub_files import TARGET, make_model_output
from wardcast.core.errors import UserError
from wardcast.hubs.model_output import read_model_output


def test_read_model_output_omits_only_invalid_forecasts(tmp_path):
    reference, level = to_date(152), pl.col("output_type_id")
    parts = [
        make_model_output(reference, locations=["1"], horizons=[-1, 0]),
        make_model_output(reference, locations=["02"]).filter(level != 0.5),
        make_model_output(reference, locations=["04"]).with_columns(value=1 - level),
        make_model_output(reference, float("nan"), ["05"]),
        make_model_output(reference, locations=["06"]).with_columns(target_end_date=to_date(153)),
        make_model_output(reference).with_columns(target=pl.lit("peak inc flu hosp")),
    ]
    pl.concat(parts).reverse().write_csv(path := tmp_path / f"{reference}-a-b.csv")
    read = read_model_output(path, [TARGET])
    assert read.forecasts.select("model", "location", "horizon").rows() == [("a-b", "01", 0)]
    assert sorted(note.partition(" at ")[2][:2] for note in read.notes) == ["02", "04", "05", "06"]
    assert read.skipped_targets == {"peak inc flu hosp"}


def test_read_model_output_requires_a_model_id_and_hub_columns(tmp_path):
    rows, path = make_model_output(to_date(152)), tmp_path / "all.csv"
    rows.with_columns(model_id=pl.lit("c-d")).write_csv(path)
    assert set(read_model_output(path, [TARGET]).forecasts["model"]) == {"c-d"}
    for invalid in (rows, rows.with_columns(model_id=pl.lit("ensemble"))):
        invalid.write_csv(path)
        with pytest.raises(UserError, match="has no valid model id"):
            read_model_output(path, [TARGET])
    rows.drop("horizon").write_csv(path)
    with pytest.raises(UserError, match="lacks horizon"):
        read_model_output(path, [TARGET])
