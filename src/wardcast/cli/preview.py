"""Print the rows of a loaded file to stdout, and a summary of the load to stderr."""

import sys
from collections.abc import Iterator

import polars as pl
import typer

from wardcast.cli.messages import print_message
from wardcast.core.formatting import FORMULA_PREFIX, format_list, format_table
from wardcast.core.time_index import TimeIndex
from wardcast.ingest.inference.capacity_columns import infer_capacity_pairs
from wardcast.ingest.standalone import LoadedSource
from wardcast.models.contract import ALL_LOCATIONS
from wardcast.report.labels import format_count
from wardcast.settings.source import Metric, to_list

MAX_TERMINAL_ROWS = 20
MAX_LISTED = 8
MAX_UNUSED_LISTED = 30


def print_rows(loaded: LoadedSource, output_format: str) -> None:
    """Print the latest values in `loaded`. A terminal gets a long table's head and tail."""
    rows = loaded.get_latest_values()
    if loaded.source.is_subdaily:
        local = pl.col("date").dt.convert_time_zone(loaded.source.time_zone_name).dt
        rows = rows.with_columns(local.date(), time=local.to_string("%Y-%m-%dT%H:%M:%S%:z"))
    value = pl.col("value").cast(pl.String).str.strip_suffix(".0")
    if output_format == "csv":
        escaped = pl.col("metric", "location").str.replace(FORMULA_PREFIX, "'$0")
        print(",".join(rows.columns))
        for part in rows.iter_slices(100_000):
            sys.stdout.write(part.with_columns(escaped, value).write_csv(include_header=False))
    elif len(rows) > MAX_TERMINAL_ROWS and sys.stdout.isatty():
        first, last = rows.head(MAX_TERMINAL_ROWS // 2), rows.tail(MAX_TERMINAL_ROWS // 2)
        ellipsis = ("…", *[None] * (rows.width - 1))
        print(format_table(rows.columns, [*first.rows(), ellipsis, *last.rows()]))
        print_message("--format csv prints every row.")
    else:
        print(format_table(rows.columns, rows.rows()))
    sys.stdout.flush()


def print_load_summary(loaded: LoadedSource) -> None:
    """Print the columns that `loaded` uses, its warnings and its quarantined rows."""
    for line in describe_load(loaded):
        print_message(line)


def abort_if_held(loaded: LoadedSource, hint: str) -> None:
    """If a run would hold `loaded`, print the reason and `hint`, and exit with status 1."""
    if loaded.hold_message:
        print_message(f"wardcast: {loaded.hold_message}. {hint}")
        raise typer.Exit(1)


def describe_load(loaded: LoadedSource) -> Iterator[str]:
    tables, validation, stays = loaded.reading.tables, loaded.validation, loaded.source.stays
    others = f" and {len(tables) - 1:,} more" if len(tables) > 1 else ""
    value_count = format_count(len(validation.rows), "value")
    yield f"Read {value_count} from {tables[-1].source_label}{others}"
    yield from (f"  {subject:<11}{text}" for subject, text in _describe_columns(loaded))
    yield from (f"warning: {warning}" for warning in validation.warnings[:MAX_LISTED])
    if len(validation.warnings) > MAX_LISTED:
        yield f"and {format_count(len(validation.warnings) - MAX_LISTED, 'more warning')}"
    quarantined = validation.quarantined
    rows = quarantined.group_by("line", "row", "reason", maintain_order=True).agg("metric")
    if len(rows):
        yield f"warning: left out {format_count(len(quarantined), 'row' if stays else 'value')}:"
    for line, row, reason, metrics in rows.head(MAX_LISTED).rows():
        position = f"line {line}" if line else "a count"
        names = "" if line and stays else f", {format_list(dict.fromkeys(metrics), 2)}"
        yield f"  {position}{names}: {reason}{': ' * bool(row)}{row[:80]}"
    if len(rows) > MAX_LISTED:
        yield f"  and {format_count(len(rows) - MAX_LISTED, 'more row')}"


def _describe_columns(loaded: LoadedSource) -> Iterator[tuple[str, str]]:
    """Yield a (role, description) pair for each role of the source's columns."""
    source, rows, table = loaded.source, loaded.validation.rows, loaded.reading.tables[-1]

    def get_header(names: str | list[str] | None) -> str:
        column = table.find_column(to_list(names))
        return "the headings" if column is None else f"'{table.headers[column]}'"

    date_columns = ", ".join(map(get_header, source.date_parts or ())) or get_header(source.date)
    if not (source.date or source.date_parts or source.across == "dates"):
        date_columns = "its one column of dates"
    if stays := source.stays:
        date_columns = " to ".join(
            get_header(name) for name in (stays.admitted, stays.discharged) if name
        )
        linkage = stays.id and f"rows with one {get_header(stays.id)} are one patient's"
        deaths = f"; {get_header(stays.died)} also ends one" if stays.died else ""
        yield "stays", f"one a row; {linkage or 'each is an admission'}{deaths}"
    if source.time_of_day or source.across == "hours":
        date_columns += f" and {get_header(source.time_of_day)}"
    yield "dates", f"{date_columns}, {_describe_periods(loaded)}"
    locations = rows["location"].unique().sort().to_list()
    if locations == [ALL_LOCATIONS]:
        yield "locations", f"none, so the values are listed under '{ALL_LOCATIONS}'"
    elif locations:
        location_columns = " / ".join(map(get_header, source.levels or ())) or get_header(
            source.location
        )
        yield "locations", f"{location_columns}: {format_list(locations)}"
    if source.as_of:
        date_count = format_count(rows["as_of"].n_unique(), "date")
        yield "revisions", f"{get_header(source.as_of)}, with {date_count}"
    present = set(rows["metric"].unique())
    metrics = [(name, metric) for name, metric in source.metrics.items() if name in present]
    has_plans = any(metric.known_ahead for _, metric in metrics) and loaded.keys
    pairs = infer_capacity_pairs(source, rows) if has_plans else {}
    metric_by_capacity = {capacity: metric for metric, capacity in pairs.items()}
    for name, metric in metrics[:MAX_LISTED]:
        has_column = table.find_column(to_list(metric.column)) is not None
        column = f" from {get_header(metric.column)}" if has_column else ""
        column += f" from {' + '.join(map(get_header, metric.sum_of))}" if metric.sum_of else ""
        role = (
            f", the capacity for {metric_by_capacity[name]}"
            if name in metric_by_capacity
            else ", a plan"
        )
        role *= metric.known_ahead
        yield "metric", f"{name} ({metric.kind}){column}{_describe_filter(metric)}{role}"
    if len(metrics) > MAX_LISTED:
        yield "", f"and {len(metrics) - MAX_LISTED:,} more"
    if source.fill_down:
        yield "blanks", "a blank date or label repeats the one above it"
    if loaded.keys and not source.preset:
        unread = sorted(set(range(len(table.headers))) - set(loaded.reading.columns[-1]))
        body_rows = table.sheet.head[table.header_line :]
        if unused := [
            table.headers[c]
            for c in unread
            if table.has_header(c) or any(any(row[c : c + 1]) for row in body_rows)
        ]:
            yield "not used", format_list((f"'{name}'" for name in unused), MAX_UNUSED_LISTED)


def _describe_periods(loaded: LoadedSource) -> str:
    source, labels = loaded.source, loaded.validation.rows["date"]
    text = f"by {source.frequency}"
    if len(labels):
        index = TimeIndex(source.frequency, time_zone=source.time_zone_name)
        text += f", {index.format_label(labels.min())} to {index.format_label(labels.max())}"
    if source.frequency == "week":
        is_shifted = source.week_dated_by == "start" or loaded.reading.tables[-1].is_google_trends
        text += f" ({'moved to' if is_shifted else 'taken as'} each week's last day)"
    if source.is_subdaily:
        is_default = loaded.keys and "time_zone" not in loaded.keys
        text += f" ({source.time_zone_name}{'; --time-zone sets the zone' if is_default else ''})"
    return text + (f"; forecast by {loaded.job_frequency}" if loaded.job_frequency else "")


def _describe_filter(metric: Metric) -> str:
    conditions = [f"'{column}' is {' or '.join(values)}" for column, values in metric.where.items()]
    return (", summed" if metric.sum else "") + (
        f" where {' and '.join(conditions)}" if conditions else ""
    )
