"""The default job assigns each metric as a capacity, a driver or a forecast target."""

import pytest

from support.tables import load_inferred, make_csv
from wardcast.api.table_job import TableJob
from wardcast.ingest.default_job import build_default_job


def write_table(saved, **columns):
    """Write a CSV in which each of `columns` is a constant or a function of occupancy."""

    def make_row(n, row_date):
        cells = (c(80 + n * 7 % 11) if callable(c) else c for c in columns.values())
        return ",".join(map(str, [row_date, *cells]))

    return saved(make_csv(",".join(["date", *columns]), make_row))


@pytest.mark.parametrize(
    ("columns", "capacity"),
    [
        ({"occupied": int, "beds_available": 100}, {"occupied": "beds_available"}),
        ({"census": int, "licensed_beds": 120, "staffed_beds": 95}, {"census": "staffed_beds"}),
        (
            {"icu_in_use": 9, "ward_open": 100, "ward_in_use": int, "icu_open": 30},
            {"icu_in_use": "icu_open", "ward_in_use": "ward_open"},
        ),
        ({"occupied": int, "free_beds": 100}, None),
        ({"occupied": int, "available_beds": lambda n: 100 - n}, None),
        ({"occupied": int, "available_beds": lambda n: 200 - n}, None),
        ({"flu_patients": 5, "open_beds": 100}, None),
    ],
)
def test_default_job_pairs_capacity_with_occupancy(saved, columns, capacity):
    job = build_default_job(load_inferred(write_table(saved, **columns)))
    assert job.get("capacity") == capacity
    assert job["metrics"] == [name for name in columns if name not in (capacity or {}).values()]


def test_default_job_uses_known_ahead_as_driver_unless_overridden(saved):
    path = write_table(saved, occupied=int, admissions=12, open_beds=100, booked=4)
    loaded = load_inferred(path, known_ahead=["booked"])
    assert build_default_job(loaded)["drivers"] == ["booked"]
    assert TableJob(loaded, capacity=90.0).job.capacities == {"occupied": {"all": 90}}
    job = TableJob(loaded, capacity="booked").job
    assert (job.capacities, job.drivers) == ({"occupied": "booked"}, [])


def test_future_capacity_is_not_quarantined(saved):
    path = write_table(saved, occupied=int, open_beds=100)
    loaded = load_inferred(path)
    path.write_text(f"{path.read_text()}{loaded.today.year + 1}-06-01,,70\n")
    result = load_inferred(path).validation
    assert result.quarantined.is_empty() and 70.0 in result.rows["value"]
