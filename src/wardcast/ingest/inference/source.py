"""Infer a source's settings from its file. Explicit settings always take precedence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from wardcast.core.errors import Option, SourceError
from wardcast.core.text import clean_text, fold_text, quote_list
from wardcast.core.time_index import PERIODS, Frequency, Kind
from wardcast.ingest.inference import dates, hours
from wardcast.ingest.inference.columns import ColumnProfile
from wardcast.ingest.inference.kinds import KindEvidence, is_signed, measure_metrics
from wardcast.ingest.inference.sample import TableSample
from wardcast.ingest.inference.scoring import Score, choose_best, weigh_evidence
from wardcast.ingest.parsing.header_keywords import infer_kind, is_quantity_header, to_identifier
from wardcast.ingest.tables.layout import filter_rows
from wardcast.ingest.tables.table import Table
from wardcast.settings.source import to_list

MAX_GROUPS = 100
DEFAULT_NAME = "value"


@dataclass(frozen=True)
class ExplicitSettings:
    """The settings that the user supplied for a file."""

    # Source settings. "none" disables inference of `across` or `location`.
    keys: dict[str, Any] = field(default_factory=dict)
    values: Sequence[str] = ()
    where: dict[str, list[str]] = field(default_factory=dict)
    metric: str | None = None
    kind: Kind | None = None
    sum: bool = False

    @property
    def headers(self) -> list[str]:
        named = map(self.keys.get, ("date", "location", "as_of", "admitted", "discharged"))
        return [*filter(None, named), *self.keys.get("levels", ()), *self.values, *self.where]


def choose_longest_table(tables: Sequence[Table]) -> Table:
    """Return the one of `tables` with the most leading rows; of equals, the latest."""
    return max(reversed(tables), key=lambda each: len(each.sheet.head))


def infer_settings(tables: Sequence[Table], explicit: ExplicitSettings) -> dict[str, Any]:
    """Return the source settings, except `path`, for `tables`, keeping those in `explicit`."""
    table = choose_longest_table(tables)
    settings = dict(explicit.keys)
    if "date" not in settings and settings.get("across") != "dates":
        settings = dates.infer_date_columns(table, settings.get("as_of")) | settings
    settings = hours.infer_hour_layout(table, settings) | settings
    settings = dates.infer_calendar(tables, settings) | settings
    sample = TableSample.from_table(table, settings, explicit.where)
    requested: Frequency = settings["frequency"]
    # Until the kinds are known, the source has the frequency of its rows.
    settings["frequency"] = row_frequency = hours.infer_row_frequency(tables, sample, settings)
    is_subdaily = PERIODS[row_frequency].is_subdaily
    sample.round_times(is_subdaily)
    if not (is_subdaily or explicit.sum):
        settings = {k: v for k, v in settings.items() if k not in ("time_of_day", "hour_dated_by")}
    profile = ColumnProfile.from_sample(sample)
    settings, evidence = _infer_layout(tables, profile, settings, explicit)
    is_summed = row_frequency != requested and explicit.sum
    if not explicit.kind:
        # A fortnightly value may be a total. As a flow, it makes validation ask for `absent`.
        is_total = is_summed or dates.is_widely_spaced(table, settings | {"frequency": requested})
        evidence = evidence or measure_metrics(table, settings)
        _set_kinds(settings, evidence, "flow" if is_total else "level", profile)
    if all(metric["kind"] == "flow" for metric in settings["metrics"].values()):
        # A sum would count a duplicate row twice.
        is_by_day = is_subdaily and explicit.keys.get("frequency") == "day"
        if is_summed or (is_by_day and sample.rows.is_unique().all()):
            metrics = {name: keys | {"sum": True} for name, keys in settings["metrics"].items()}
            return settings | {"frequency": requested, "metrics": metrics}
        if row_frequency == "hour" and not PERIODS[requested].is_subdaily:
            hours.reject_shift_totals(sample)
    if is_subdaily and table.sheet.time_zone:
        settings.setdefault("time_zone", table.sheet.time_zone)
    return settings | ({"replace": True} if table.is_google_trends else {})


def _infer_layout(
    tables: Sequence[Table],
    profile: ColumnProfile,
    settings: dict[str, Any],
    explicit: ExplicitSettings,
) -> tuple[dict[str, Any], KindEvidence | None]:
    """Return `settings` with the key columns and metrics, and any measurement of those metrics."""
    table = profile.table
    values = [table.require_column([name]) for name in explicit.values]
    profile.label_columns = [column for column in profile.label_columns if column not in values]
    if levels := _infer_levels(profile, settings, explicit):
        settings = settings | {"levels": [table.headers[column] for column in levels]}
    settings = _infer_key_columns(profile, settings, levels) | settings
    keys = levels + [
        table.require_column([settings[key]])
        for key in ("location", "as_of")
        if settings.get(key, "none") != "none"
    ]
    groups = [] if explicit.sum else profile.find_group_columns(keys)
    if {"when", *map(str, keys + groups)} & set(profile.sample.merged_columns):
        settings["fill_down"] = True
    filters = [table.require_column([header]) for header in explicit.where]
    numbers = [column for column in profile.value_columns if column not in keys + filters]
    if not (values or numbers or settings.get("across") in ("dates", "hours")):
        raise SourceError(
            f"{table.source_label} has no column of numbers among {quote_list(table.headers)}",
            setting="value",
            hint=t"name the column of counts with {Option('value')} or, if each row is a patient, "
            t"the column of arrivals with {Option('admitted')}",
        )
    has_layout = values or settings.keys() & {"across", "location", "levels"}
    settings = {key: value for key, value in settings.items() if value not in ("none", [])}
    columns: list[int | None] = [None] if "across" in settings else [*(values or numbers)]
    metrics = dict(_build_metrics(tables, profile, columns, groups, explicit))
    evidence = None
    if not has_layout and _may_be_locations(table, numbers):
        evidence = measure_metrics(table, settings | {"metrics": metrics})
        if _choose_across(table, numbers, evidence) == "locations":
            settings["across"], evidence = "locations", None
            metrics = dict(_build_metrics(tables, profile, [None], groups, explicit))
    if settings.get("across") == "locations":
        unused = [c for c in range(len(table.headers)) if c not in (values or numbers)]
        ignored = [table.headers[c] for c in unused if table.has_header(c) and c not in groups]
        key_headers = (settings.get("date"), settings.get("time_of_day"), *explicit.where)
        if ignored := [name for name in ignored if name not in key_headers]:
            settings["ignore"] = ignored
    return settings | {"metrics": metrics}, evidence


def _set_kinds(
    settings: dict[str, Any], evidence: KindEvidence, default: Kind, profile: ColumnProfile
) -> None:
    """Replace the kind that the header suggests, in each metric of `settings`, by the best one."""
    is_subdaily = PERIODS[settings["frequency"]].is_subdaily
    for name, metric in settings["metrics"].items():
        hint, column = metric.get("kind"), profile.table.find_column(to_list(metric.get("column")))
        # Many negatives in the only column of counts are errors.
        is_sole_count = hint and len(profile.value_columns) < 2
        if column is not None and not is_sole_count and is_signed(profile.sample.rows[str(column)]):
            evidence.signed.add(name)
        metric["kind"] = evidence.choose_kind(name, hint, default, is_subdaily)


def _infer_levels(
    profile: ColumnProfile, settings: dict[str, Any], explicit: ExplicitSettings
) -> list[int]:
    table = profile.table
    if not (names := settings.get("levels")):
        is_resolved = "location" in settings or settings.get("across") == "locations"
        return [] if is_resolved or explicit.sum else profile.find_level_columns()
    if len(names) == 1 and table.find_column(names) is None:
        names = names[0].split(",")
    return [table.require_column([name]) for name in names]


def _infer_key_columns(
    profile: ColumnProfile, settings: dict[str, Any], levels: list[int]
) -> dict[str, str]:
    columns: dict[str, int | None] = {}
    if not levels and "location" not in settings and settings.get("across") != "locations":
        columns["location"], columns["location_name"] = profile.find_location_columns()
    location_columns = [c for c in columns.values() if c is not None]
    columns["as_of"] = profile.find_as_of_column(levels + location_columns)
    return {key: profile.table.headers[c] for key, c in columns.items() if c is not None}


def _may_be_locations(table: Table, numbers: list[int]) -> bool:
    return len(numbers) > 1 and not table.is_google_trends and all(map(table.has_header, numbers))


def _choose_across(table: Table, numbers: list[int], evidence: KindEvidence) -> str:
    """Choose what the columns `numbers` are. No identity relates one location to another."""
    quantity_count = sum(is_quantity_header(table.headers[c]) for c in numbers)
    scores = {
        "locations": Score(),
        "metrics": Score(
            weigh_evidence(True, bool(evidence.related)), 3 * quantity_count >= len(numbers)
        ),
    }
    return choose_best(scores)


def _build_metrics(
    tables: Sequence[Table],
    profile: ColumnProfile,
    value_columns: list[int | None],
    groups: list[int],
    explicit: ExplicitSettings,
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield one metric per value column and combination of labels in `groups`.

    Its `kind` is the explicit one, or else any that its header suggests.
    """
    table, used = profile.table, set[str]()
    combinations = _list_label_combinations(tables, profile, groups, explicit.where)
    for column in value_columns:
        header = "" if column is None else table.headers[column]
        title = header.rpartition(":")[0] or header if table.is_google_trends else header
        title = title if column is not None and table.has_header(column) else ""
        if explicit.metric:
            title = explicit.metric + (f" {title}" if len(value_columns) > 1 else "")
        for labels in combinations:
            is_generic = fold_text(title) in ("", DEFAULT_NAME, "observation") and labels
            parts = [*labels.values()] if is_generic else [title, *labels.values()]
            name = base_name = "_".join(filter(None, map(to_identifier, parts))) or DEFAULT_NAME
            while name in used:
                name = f"{base_name}_{len(used) + 1}" if name == base_name else f"{name}_"
            used.add(name)
            where = {k: v[0] if len(v) == 1 else v for k, v in explicit.where.items()} | labels
            kind = explicit.kind or infer_kind(" ".join(parts))
            metric = {"column": header, "kind": kind, "where": where, "sum": explicit.sum}
            # A percentage must not be summed into totals, and its header may not identify it.
            is_share = (
                column is not None and profile.sample.rows[str(column)].str.ends_with("%").any()
            )
            metric["unit"] = "%" * is_share
            yield name, {key: value for key, value in metric.items() if value}


def _list_label_combinations(
    tables: Sequence[Table], profile: ColumnProfile, groups: list[int], where: dict[str, list[str]]
) -> list[dict[str, str]]:
    if not groups:
        return [{}]
    headers = [profile.table.headers[column] for column in groups]
    combinations: dict[tuple[str, ...], dict[str, str]] = {}
    for table in tables:
        rows = profile.sample.rows
        # The sample may not contain every label.
        if table is not profile.table or not profile.sample.is_complete:
            named = {str(table.require_column([header])) for header in [*headers, *where]}
            rows = table.body.select(named).unique().collect().drop_nulls()
            for header, allowed in where.items():
                rows = filter_rows(rows, table.require_column([header]), allowed)
        labelled = rows.select(str(table.require_column([header])) for header in headers).unique()
        if len(labelled) > MAX_GROUPS:
            raise SourceError(
                f"{table.source_label} has several rows for one date and location, which differ "
                f"in {quote_list(headers)}",
                setting="where",
                hint=t"filter with {Option('where', 'COLUMN=VALUE')}, or set {Option('sum', True)}",
            )
        for row in sorted(labelled.fill_null("").rows()):
            labels = dict(zip(headers, map(clean_text, row), strict=True))
            combinations.setdefault(tuple(map(fold_text, row)), labels)
    return [combinations[key] for key in sorted(combinations)]
