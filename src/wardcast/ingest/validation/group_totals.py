"""Add the totals of `levels` and `totals`. A total has a value only if all its open parts do."""

from collections.abc import Iterator

import polars as pl

from wardcast.core.errors import SourceError
from wardcast.core.text import fold_text, quote_list
from wardcast.expectations.derived_columns import is_kind, is_metric_in
from wardcast.expectations.labels import format_label
from wardcast.expectations.scale_changes import KEY, SERIES
from wardcast.forecasting.hierarchy import build_location_resolver, is_additive, map_totals_to_parts
from wardcast.forecasting.shares import OFTEN_SHARE
from wardcast.ingest.validation.part_sums import compute_open_spans, sum_parts
from wardcast.settings.source import Source


def add_totals(
    rows: pl.DataFrame, unusable: pl.DataFrame, source: Source
) -> tuple[pl.DataFrame, list[str]]:
    """Return `rows` with the totals of `source`, and warnings.

    `unusable` has the KEY of each value that was suppressed or quarantined.
    """
    if not source.has_totals:
        return rows, []
    # A mistyped date must not extend the span in which a location was open.
    day = pl.col("date")
    if len(unusable):
        is_shared = day.is_in(rows["date"].unique().implode())
        unusable = unusable.with_columns(pl.when(is_shared).then(day))
    by_metric = {str(name): part for (name,), part in rows.group_by("metric")}
    # The first and last key of each series stand for all of them.
    keys = pl.concat([*map(_select_span_keys, by_metric.values()), unusable]).drop_nulls("location")
    locations = set(keys["location"].unique())
    incomplete = dict(_find_absent_members(source, locations))
    links = _build_links(keys, source).filter(~pl.col("total").is_in(list(incomplete)))
    metrics = sorted(keys["metric"].unique())
    unsummed = [n for n in metrics if not is_additive(source, n) or _is_share(rows, n, source)]
    links = links.filter(~is_metric_in(unsummed))
    # A cumulative total would decrease if a closed part were removed.
    closed = pl.when(~is_kind(source, "cumulative")).then("closed")
    links = links.join(compute_open_spans(keys, source), on="location", maintain_order="left")
    links = links.with_columns(closed)
    warnings = [*incomplete.values(), *_describe_parts(source, links, locations, unsummed)]
    name = pl.col("total").replace_strict(source.names, default=None, return_dtype=pl.String)
    frames, part_time = [rows], set()
    for metric in sorted(by_metric.keys() & set(links["metric"])):
        result = sum_parts(
            by_metric[metric], unusable.filter(metric=metric), links.filter(metric=metric), source
        )
        totals = result.sums.with_columns(
            metric=pl.lit(metric), location="total", location_name=name
        )
        frames.append(totals.select(rows.columns))
        part_time.update(result.part_time_locations)
        warnings += _describe_gaps(result.gaps, metric, source)
    if part_time:
        warnings.append(
            f"totals count {quote_list(sorted(part_time), 3)} as 0 on the weekdays on which it "
            'never has a value; if it is open then, set absent = "unknown"'
        )
    return pl.concat(frames), warnings


def _select_span_keys(rows: pl.DataFrame) -> pl.DataFrame:
    day = pl.col("date")
    spans = rows.group_by("location").agg(pl.col("metric").first(), first=day.min(), last=day.max())
    return pl.concat(spans.select(*SERIES, date=end) for end in ("first", "last"))


def drop_incomplete_totals(
    rows: pl.DataFrame, stored: pl.DataFrame, source: Source
) -> tuple[pl.DataFrame, list[str]]:
    """Drop the totals in `rows` with a `stored` part that the download omits entirely, and warn."""
    if not source.has_totals:
        return rows, []
    vanished = stored.join(rows.select(SERIES).unique(), on=SERIES, how="anti")
    if vanished.is_empty():
        return rows, []
    both = pl.concat([stored.select(KEY), rows.select(KEY)])
    links = _build_links(both, source).join(vanished, on=SERIES, how="semi")
    incomplete = (
        rows.select("metric", "date", total="location")
        .join(links.join(compute_open_spans(both, source), on="location"), on=["metric", "total"])
        .filter(_is_open())
    )
    if incomplete.is_empty():
        return rows, []
    totals, parts = (quote_list(incomplete[c].unique().sort(), 3) for c in ("total", "location"))
    warning = f"the totals {totals} are not updated where they include {parts}, which is missing"
    return rows.join(incomplete.with_columns(location="total"), on=KEY, how="anti"), [warning]


def _find_absent_members(source: Source, locations: set[str]) -> Iterator[tuple[str, str]]:
    """Yield the name of each total that has a member outside `locations`, with a warning."""
    by_levels = map_totals_to_parts(source.model_copy(update={"totals": {}}), locations)
    present, resolve_key = (
        set(map(fold_text, [*locations, *by_levels])),
        build_location_resolver(source),
    )
    for name, members in source.totals.items():
        if fold_text(name) in present:
            message = f"totals: '{name}' is already a location"
            raise SourceError(message, setting="totals", hint="give the total another name")
        if absent := [
            member for member in members if fold_text(resolve_key(member)) not in present
        ]:
            yield name, f"the total '{name}' is missing, since {quote_list(absent)} has no values"
        else:
            present.add(fold_text(name))


def _build_links(keys: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return a row for each metric, total and part."""
    triples = [
        (metric, total, part)
        for metric, locations in keys.group_by("metric").agg(pl.col("location").unique()).rows()
        if is_additive(source, metric)
        for total, parts in map_totals_to_parts(source, locations).items()
        for part in parts
    ]
    return pl.DataFrame(triples, {"metric": str, "total": str, "location": str}, orient="row")


def _is_share(rows: pl.DataFrame, name: str, source: Source) -> bool:
    """A metric named like `Occupancy` is a count, unless it is fractional and at most 100."""
    if source.metrics[name].adds_up or source.stays or not OFTEN_SHARE.search(name.lower()):
        return False
    value = pl.col("value")
    is_share = ((value % 1 != 0).mean() > 0.5) & (value.median() <= 100)
    return bool(rows.filter(metric=name).select(is_share).item())


def _is_open() -> pl.Expr:
    day = pl.col("date")
    return (day >= pl.col("opened")).fill_null(True) & (day <= pl.col("closed")).fill_null(True)


def _describe_parts(
    source: Source, links: pl.DataFrame, locations: set[str], unsummed: list[str]
) -> Iterator[str]:
    if unsummed:
        yield (
            f"{quote_list(unsummed)} is not added into totals, as it is a rate, share or index; "
            "if it is a count, set its adds_up = true"
        )
    for column, verb in (("opened", "before its first"), ("closed", "after its last")):
        changed = links.select("location", column).drop_nulls().unique().sort("location").rows()
        if changed:
            named = quote_list((f"{name} ({format_label(d, source)})" for name, d in changed), 3)
            yield f"totals go without a place {verb} value, as if it had {column} then: {named}"
    parts = {
        part for members in map_totals_to_parts(source, locations).values() for part in members
    }
    for metric, present in links.group_by("metric").agg("location").sort("metric").rows():
        if missing := sorted(parts - set(present)):
            yield f"each total of {metric} leaves out {quote_list(missing)}, with no {metric}"


def _describe_gaps(gaps: pl.DataFrame, metric: str, source: Source) -> Iterator[str]:
    if gaps.is_empty():
        return
    last = gaps.filter(pl.col("date") == pl.col("date").max())
    hint = (
        f"; a place that has closed is left out after {source.stale_after_days} days "
        "(stale_after), or can be given zeros"
    )
    totals = quote_list(gaps["total"].unique().sort(), 3)
    yield (
        f"the total {totals} of {metric} is missing where a part has no value: "
        f"on {gaps['date'].n_unique():,} of its dates, "
        f"the last {format_label(last['date'][0], source)}, "
        f"for {quote_list(last['location'].unique().sort(), 3)}"
        f"{'' if source.metrics[metric].known_ahead else hint}"
    )
