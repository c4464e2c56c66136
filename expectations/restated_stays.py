"""Check that a new extract of stays still lists the patients that the store has counted."""

from collections.abc import Iterator

import polars as pl

from wardcast.expectations.labels import format_label
from wardcast.expectations.scale_changes import KEY
from wardcast.forecasting.hierarchy import map_totals_to_parts
from wardcast.settings.source import Source

# Discharges that are entered late or corrected remove up to this number, or share, of patients.
MAX_MISSING_PATIENTS, MAX_MISSING_SHARE = 2, 0.02
# The number of periods, from the extract's first, over which the shortfall is measured.
PERIOD_COUNT = 5


def check_restated_occupancy(
    stored: pl.DataFrame, rows: pl.DataFrame, source: Source
) -> Iterator[str]:
    """Yield a hold reason if `rows` start later than `stored`, and with fewer patients in.

    An extract that is filtered by admission lacks the longest stays, which it cannot show itself.
    """
    old, new, day = pl.col("value"), pl.col("new"), pl.col("date")
    for name in (name for name, metric in source.metrics.items() if metric.count == "occupancy"):
        before, after = stored.filter(metric=name), rows.filter(metric=name)
        both = before.join(after.select(*KEY, new="value"), on=KEY)
        totals = map_totals_to_parts(source, both["location"].unique())
        sums = (
            both.filter(~pl.col("location").is_in(list(totals)))
            .group_by("date")
            .agg(old.sum(), new.sum())
            .sort("date")
            .head(PERIOD_COUNT)
        )
        if sums.is_empty() or before.filter(day < after["date"].min()).is_empty():
            continue
        missing, level = sums.select(missing=(old - new).median(), level=old.median()).row(0)
        if missing > max(MAX_MISSING_PATIENTS, MAX_MISSING_SHARE * level):
            yield (
                f"{name} from {format_label(sums['date'][0], source)} is about {missing:,.0f} "
                f"below the stored {level:,.0f}, as if patients admitted before the extract were "
                "not listed; export everyone who was in during its dates"
            )
