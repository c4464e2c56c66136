"""Parse times of day, and convert timestamps with a UTC offset to local time."""

from zoneinfo import ZoneInfo

import polars as pl

from wardcast.core.errors import Option, SourceError

TIME_SEPARATOR = r"(?i)(?:t|,? +(?:at )?)"
TIME_SUFFIX = TIME_SEPARATOR + (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)? ?"
    r"(?:(?P<meridiem>[ap])\.?m\.?)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<offset_hours>\d\d):?(?P<offset_minutes>\d\d)?)?\s*$"
)
# A cell with only a time, or its start: 7, 07:30, 0730, 7h30, 7 pm, 07:00-07:59, Hour 7. A workbook
# adds a date to it.
TIME_CELL = (
    r"(?i)^\s*(?:\d{4}-\d\d-\d\d[ t]|(?:h|hr|hour)[ _]?)?(\d\d?)(?:[:.h]?([0-5]\d)|h)?(?::\d\d)? ?"
    r"(?:([ap])\.?m)?\b(?:[^-/\d].*|-[^-/]*)?$"
)
MINUTES_PER_HOUR = 60
NOON = 12 * MINUTES_PER_HOUR
MINUTES_PER_DAY = 24 * MINUTES_PER_HOUR
TIME_ZONE_HINT = t'set {Option("time_zone")} to the local zone, such as "Europe/Paris", or to "UTC"'


def append_time_of_day(dates: pl.Expr, times: pl.Expr) -> pl.Expr:
    """Replace the time suffix of `dates` by the time in the separate column `times`."""
    return pl.coalesce(dates.str.replace(TIME_SUFFIX, "") + " " + normalize_time(times), dates)


def normalize_time(times: pl.Expr) -> pl.Expr:
    """Rewrite each cell of `times` in the form of a timestamp's suffix; null if it is no time."""
    times = times.str.normalize("NFKC").str.strip_chars()
    hour, minute, half = (times.str.extract(TIME_CELL, group) for group in (1, 2, 3))
    clock = pl.format("{}:{}{}", hour, minute.fill_null("00"), (half + "m").fill_null(""))
    # 7.30 is a clock time, unless the column has decimals of other lengths. These are hours or,
    # as in a spreadsheet, fractions of a day.
    number = times.cast(pl.Float64, strict=False)
    is_decimal = (number.is_finite() & ~times.str.contains(r"^\d+(?:\.[0-5]\d)?$")).any()
    scale = pl.when(number.max() < 1).then(MINUTES_PER_DAY).otherwise(MINUTES_PER_HOUR)
    minutes = (number * scale).round().cast(pl.Int64, strict=False)
    padded = (minutes % MINUTES_PER_HOUR).cast(pl.String).str.zfill(2)
    decimal = pl.format("{}:{}", minutes // MINUTES_PER_HOUR, padded)
    return (
        pl.when(is_decimal, minutes.is_between(0, MINUTES_PER_DAY)).then(decimal).otherwise(clock)
    )


def parse_time_cells(times: pl.Expr) -> pl.Expr:
    """Return the minute of the day, up to 24:00, of each cell of `times`; null if it is no time."""
    minute = parse_time_of_day(" " + normalize_time(times))["minute"]
    return pl.when(minute <= MINUTES_PER_DAY).then(minute)


def is_numbered_by_end(minutes: pl.Series) -> bool:
    """Return whether the `minutes` of the day run to 24:00 and not from 00:00."""
    return MINUTES_PER_DAY in minutes and 0 not in minutes


def parse_time_of_day(text: pl.Expr, is_utc: bool = False) -> dict[str, pl.Expr]:
    """Return the `minute` of the day and the UTC `offset` in minutes from the suffix of `text`.

    If `is_utc`, a time that states no offset has the offset 0.
    """
    group = text.str.extract_groups(TIME_SUFFIX).struct.field
    hour, minute, offset_hours, offset_minutes = (
        group(name).cast(pl.Int64, strict=False)
        for name in ("hour", "minute", "offset_hours", "offset_minutes")
    )
    is_pm = group("meridiem").str.to_lowercase() == "p"
    hour = pl.when(is_pm.is_null()).then(hour).otherwise(hour % 12 + 12 * is_pm)
    offset = MINUTES_PER_HOUR * offset_hours + offset_minutes.fill_null(0)
    offset = pl.when(group("sign") == "-").then(-offset).otherwise(offset)
    is_zero = group("hour" if is_utc else "utc").is_not_null()
    return {
        "minute": MINUTES_PER_HOUR * hour + minute,
        "offset": pl.coalesce(offset, pl.when(is_zero).then(0)),
    }


def add_time_of_day(dates: pl.DataFrame, is_utc: bool = False) -> pl.DataFrame:
    """Add `minute` and `offset` to the output `dates` of `parse_dates`.

    If `is_utc`, a time that states no offset is in UTC.
    """
    if not dates["text"].str.contains(":", literal=True).any():
        return dates.with_columns(**dict.fromkeys(["minute", "offset"], pl.lit(None, pl.Int64)))
    times = dates.with_columns(**parse_time_of_day(pl.col("text")))
    minute, offset = pl.col("minute"), pl.col("offset")
    # In 07:00-08:00, the end of the range has the form of an offset, but moves with the start.
    length = (-offset - minute) % MINUTES_PER_DAY
    is_range = (length.drop_nulls().n_unique() == 1) & (offset.drop_nulls().n_unique() > 2)
    times = times.with_columns(pl.when(~is_range).then(offset).alias("offset"))
    # A column of midnights holds dates. Among other times, midnight may be a bare date.
    if is_utc and times["minute"].max():
        return times.with_columns(minute.fill_null(0), offset.fill_null(0))
    return times


def convert_to_zone(times: pl.DataFrame, zone: ZoneInfo) -> pl.DataFrame:
    """Convert `day` and `minute` to `zone`, in the rows of `times` that have a UTC `offset`."""
    day, minute = pl.col("day"), pl.col("minute")
    instant = day.cast(pl.Datetime) + pl.duration(minutes=minute - pl.col("offset"))
    local = pl.col("local").dt
    clock = MINUTES_PER_HOUR * local.hour().cast(pl.Int64) + local.minute()
    return (
        times.with_columns(local=instant.dt.convert_time_zone(zone.key).dt.replace_time_zone(None))
        .with_columns(day=pl.coalesce(local.date(), day), minute=pl.coalesce(clock, minute))
        .drop("local")
    )


def localize_dates(
    dates: pl.DataFrame, zone: ZoneInfo | None, source_label: str, is_utc: bool = False
) -> pl.DataFrame:
    """Add `minute` to the output `dates` of `parse_dates`, and convert both to the local `zone`.

    If `is_utc`, a time that states no offset is in UTC.
    """
    dates = add_time_of_day(dates, is_utc)
    if zone:
        dates = convert_to_zone(dates, zone)
    elif _are_uk_midnights(dates.drop_nulls(["day", "offset"]), source_label):
        day, is_late = pl.col("day"), (pl.col("minute") > 0) & pl.col("offset").is_not_null()
        dates = dates.with_columns(day=pl.when(is_late).then(day.dt.offset_by("1d")).otherwise(day))
    return dates.drop("offset")


def _are_uk_midnights(zoned: pl.DataFrame, source_label: str) -> bool:
    """Detect UK midnights written in UTC; raise if the times may be another zone's midnights.

    East of Greenwich, midnight is on the previous UTC day and shifts with daylight saving time.
    """
    times = sorted(zoned["minute"].unique())
    if not times or (zoned["offset"] != 0).any():
        return False
    if times == [0, MINUTES_PER_DAY - MINUTES_PER_HOUR]:
        return True
    is_one_time = times[-1] % 30 == 0 and times[-1] - times[0] in (0, MINUTES_PER_HOUR)
    # Programs use a constant noon to store a date independently of time zone.
    if len(times) <= 2 and is_one_time and times[-1] >= NOON and times != [NOON]:
        raise SourceError(
            f"{source_label}: '{zoned['text'][0]}' may be the next day's midnight, written in UTC",
            setting="time_zone",
            hint=TIME_ZONE_HINT,
        )
    return False
