"""Measure the share of shifts on which the planned staff kept the ratio, with default settings.

python benchmarks/staffing.py
"""

import tomllib
import warnings

import polars as pl
from measure import SHARED

from wardcast.api.arguments import load_table, parse_as_of
from wardcast.api.results import Result
from wardcast.api.table_job import TableJob

SHIFTS = {"early": "07:00-15:00", "late": "15:00-23:00", "night": "23:00-07:00"}
RATIOS = (1, 4)
CONFIDENCE, HORIZON = 0.9, 24
# A shift is scored if at least this many of its hours were observed.
MIN_OBSERVED_HOURS = 6
# By pack: its reading options, and the metric that is staffed.
PACKS = {
    "quebec-hourly-census": (
        {"date": "time", "value": ["patients_present", "stretchers_occupied"], "kind": "level"},
        "patients_present",
    ),
    "rambam-hourly-stays": ({"admitted": "arrival", "discharged": "departure"}, "occupancy"),
}


def score_shifts(name):
    """Return each whole shift that was planned from the pack's origins, with its observed peak."""
    pack, (options, metric) = SHARED / "bench" / "packs" / name, PACKS[name]
    settings = tomllib.loads((pack / "wardcast.toml").read_text("utf-8"))
    source = settings["sources"]["hospital"]
    options = options | {key: source[key] for key in ("frequency", "time_zone", "location")}
    loaded = load_table(pack / source["path"], options, accept=False)
    job = TableJob(loaded, horizon=HORIZON, country=settings["jobs"]["benchmark"]["country"])
    plans = []
    for origin in pl.read_csv(pack / "origins.csv")["as_of"]:
        result = Result(job, job.run_forecast(parse_as_of(origin, "origins", loaded)))
        for ratio in RATIOS:
            keys = {"patients_per_staff": ratio, "confidence": CONFIDENCE}
            plan = result.staffing_plan(metric=metric, shifts=SHIFTS, **keys)
            plans.append(plan.with_columns(ratio=ratio))
    shifts = pl.concat(plans).filter(pl.col("shift_start") > pl.col("as_of_time"))
    shifts = shifts.with_columns(pl.col("shift_start", "shift_end").dt.convert_time_zone("UTC"))
    hours = pl.datetime_ranges("shift_start", "shift_end", "1h", closed="left")
    return (
        shifts.with_row_index()
        .with_columns(date=hours)
        .explode("date")
        .join(loaded.get_latest_values(), on=["metric", "location", "date"])
        .group_by("index", "ratio", "staff_needed")
        .agg(peak=pl.max("value"), hours=pl.len())
        .filter(pl.col("hours") >= MIN_OBSERVED_HOURS)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    pl.Config(float_precision=3, tbl_hide_dataframe_shape=True)
    for name in PACKS:
        has_held = pl.col("peak") <= pl.col("ratio") * pl.col("staff_needed")
        summary = score_shifts(name).group_by("ratio").agg(shifts=pl.len(), held=has_held.mean())
        print(name, summary.sort("ratio"), sep="\n")
