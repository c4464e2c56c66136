"""Time the reading of five million simulated stays: python benchmarks/stays.py"""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import measure_command

STAYS, DAYS, HOSPITALS, WARDS = 5_000_000, 5 * 365, 10, 20
SECONDS_PER_DAY = 86_400


def write_stays(path: Path) -> None:
    """Each has an id, a hospital, a ward and two times to the second."""
    rng, start = np.random.default_rng(0), np.datetime64("2020-01-01", "s")
    admitted_seconds = np.sort(rng.integers(0, DAYS * SECONDS_PER_DAY, STAYS))
    discharged_seconds = admitted_seconds + rng.gamma(2, 2.5 * SECONDS_PER_DAY, STAYS).astype(int)
    discharged = pl.col("discharged")
    pl.DataFrame(
        {
            "patient_id": rng.integers(1, STAYS, STAYS),
            "hospital": rng.integers(0, HOSPITALS, STAYS),
            "ward": rng.integers(0, WARDS, STAYS),
            "admitted": (start + admitted_seconds.astype("m8[s]")).astype("datetime64[ms]"),
            "discharged": (start + discharged_seconds.astype("m8[s]")).astype("datetime64[ms]"),
        }
    ).with_columns(
        pl.when(discharged <= pl.col("admitted").max()).then(discharged),
        hospital=pl.format("Hospital {}", "hospital"),
        ward=pl.format("Ward {}", "ward"),
    ).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        write_stays(path := Path(directory) / "stays.csv")
        cost = measure_command("preview", path, "--format", "csv")
        size = path.stat().st_size / 1e6
        print(f"{STAYS:,} stays, {size:.0f} MB: {cost}; {cost.cpu_seconds:.1f} s of CPU")
