"""Detect metrics that are proportions or percentages, and so cannot exceed 1 or 100."""

import re

import polars as pl

from wardcast.models.contract import Traits
from wardcast.settings.tables import MetricMetadata

PERCENT_PATTERN = re.compile(r"%|(?<![a-z])(per ?cent(age)?|pct|perc)(?![a-z])")
SHARE_PATTERN = re.compile(r"(?<![a-z])(share|proportion|prop|fraction)(?![a-z])")
# These are proportions if the values have decimals, and otherwise counts of beds or people.
OFTEN_SHARE = re.compile(r"occupancy|utili[sz]ation|positivity|coverage|uptake")
# A rate in a population of over 100 has no ceiling at 100.
RATE_PATTERN = re.compile(r"per ?(million|thousand|hundred thousand|\d+ ?[km]\b|10,?0{2}|1,000)")


def infer_ceilings(name: str, metadata: MetricMetadata, rows: pl.DataFrame) -> dict[str, Traits]:
    """Return the upper bound of the metric `name` at each location whose `rows` never exceed it."""
    if metadata.kind == "index" or rows.is_empty():
        return {}
    label, value = f"{name} {metadata.unit or ''}".lower().replace("_", " "), pl.col("value")
    if RATE_PATTERN.search(label):
        return {}
    maximum, has_decimals = rows.select(top=value.max(), any=(value % 1 != 0).any()).row(0)
    ceiling = 1.0 if maximum <= 1 and not PERCENT_PATTERN.search(label) else 100.0
    if SHARE_PATTERN.search(label) or OFTEN_SHARE.search(label):
        # One location slightly above 1 does not imply that the values are percentages.
        ceiling = 1.0 if maximum < 2 and not PERCENT_PATTERN.search(label) else ceiling
    is_share = pl.lit(True)
    if not (PERCENT_PATTERN.search(label) or SHARE_PATTERN.search(label)):
        if not has_decimals or metadata.kind != "level":
            return {}
        if not OFTEN_SHARE.search(label):
            if maximum > ceiling or metadata.unit:
                return {}
            # With no keyword in the name or unit, the values must lie close to the ceiling.
            is_share = (value.median() > 0.75 * ceiling) | ((value == ceiling).sum() > 2)
    locations = rows.group_by("location").agg(is_bounded=(value.max() <= ceiling) & is_share)
    return dict.fromkeys(locations.filter("is_bounded")["location"].sort(), Traits(ceiling=ceiling))
