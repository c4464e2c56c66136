"""Read and validate one file, table or source outside a run."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import polars as pl

from wardcast.core.errors import Option, SourceError, UserError
from wardcast.core.secrets import Secrets
from wardcast.core.time_index import Frequency, Moment
from wardcast.expectations.batch_checks import MAX_FAILED_SHARE
from wardcast.ingest.formats.detection import IN_MEMORY_LABEL, Readable
from wardcast.ingest.inference.capacity_columns import infer_capacity_pairs
from wardcast.ingest.inference.source import ExplicitSettings, choose_longest_table, infer_settings
from wardcast.ingest.inference.stays import infer_stay_settings
from wardcast.ingest.options import ReadingOptions
from wardcast.ingest.parsing.header_keywords import is_quantity_header, to_identifier
from wardcast.ingest.reader import (
    OpenedFile,
    ReadResult,
    list_files,
    list_source_files,
    open_files,
    read_opened_files,
    read_source,
)
from wardcast.ingest.tables.values import MetricError
from wardcast.ingest.validation.validator import Validation, validate_with_polars
from wardcast.settings.base import describe_unknown_name
from wardcast.settings.config import load_settings, parse_settings
from wardcast.settings.source import Source, to_list
from wardcast.warehouse.workspace import Workspace

SOURCE_KEYS = (
    *("date", "location", "levels", "across", "frequency", "week_dated_by"),
    *("week_numbering", "time_of_day", "hour_dated_by", "time_zone", "utc_timestamps", "absent"),
    *("sheet", "date_order", "decimal", "preset", "admitted", "discharged"),
)


@dataclass(frozen=True, eq=False)
class LoadedSource:
    name: str
    # The inferred and explicit settings keys of the source; empty if it is in the settings file.
    keys: dict[str, Any]
    source: Source
    reading: ReadResult
    validation: Validation
    today: date
    # The instant of the load.
    now: datetime
    # The frequency to forecast, if it is coarser than that of the source.
    job_frequency: Frequency | None = None

    @classmethod
    def from_files(
        cls, name: str, source: Source, files: Sequence[Readable], today: date
    ) -> LoadedSource:
        """Read and validate `files` as configured in `source`, on the local date `today`."""
        now = datetime.now(UTC)
        reading = read_source(source, files, moment := _choose_moment(source, today, now))
        return cls(
            name, {}, source, reading, validate_with_polars(reading, source, moment), today, now
        )

    @property
    def hold_message(self) -> str | None:
        reasons = "; ".join(self.validation.hold_reasons)
        return f"{self.name} is suspect: {reasons}" if reasons else None

    def get_latest_values(self) -> pl.DataFrame:
        """Return the metric, location, date and value of the latest version of each key."""
        key = ["metric", "location", "date"]
        rows = self.validation.rows.sort(*key, "as_of")
        if self.source.as_of:
            rows = rows.unique(key, keep="last", maintain_order=True)
        return rows.select(*key, "value")


def _choose_moment(source: Source, today: date, now: datetime) -> Moment:
    return now if source.is_subdaily else today


def load_file(
    data: Path | pl.DataFrame, options: ReadingOptions, more_keys: Mapping[str, Any] | None = None
) -> LoadedSource:
    """Read and validate a file or a data frame, inferring the settings that `options` omit.

    Args:
        data: A file, directory or glob pattern, or a data frame.
        options: The explicit reading options.
        more_keys: Additional settings keys of the source.
    """
    if options.utc_timestamps and not options.time_zone:
        message = t"{Option('utc_timestamps')} needs the local zone to convert them to"
        raise UserError(message, setting="time_zone", hint=t"set {Option('time_zone')}")
    explicit, today = _to_explicit_settings(options), date.today()
    path = data if isinstance(data, Path) else Path(IN_MEMORY_LABEL)
    files = list_files(str(path)) if isinstance(data, Path) else [data]
    keys: dict[str, Any] = {"path": str(path.absolute()), **(more_keys or {})}
    if options.preset:
        if explicit != ExplicitSettings(explicit.keys):
            hint = t"omit {Option('preset')}, or the options that select values"
            raise UserError("a preset names its own metrics", setting="preset", hint=hint)
        source = _parse_source(keys := keys | explicit.keys, path)
        return replace(LoadedSource.from_files(path.name, source, files, today), keys=keys)
    opened = open_files(files, options.sheet, explicit.headers)
    tables = [table for file in opened for table in file.tables]
    if stays := infer_stay_settings(choose_longest_table(tables), explicit):
        if options.known_ahead:
            hint = t"omit {Option('known_ahead')}, or give beds as a number"
            raise UserError("stays have no plans", setting="known_ahead", hint=hint)
        # Stays are counted by the day at the coarsest.
        stays |= {"frequency": "day"} if options.frequency in ("week", "month") else {}
        return _set_job_frequency(
            _load_valid_metrics(set(), opened, keys | stays, path, today), options
        )
    if set(tables[-1].headers) >= {"unique_id", "ds", "y"}:
        # The layout of Nixtla's libraries and of Prophet, where other columns are drivers.
        location = {} if options.levels else {"location": "unique_id"}
        layout_keys = {"date": "ds"} | location | explicit.keys
        explicit = replace(explicit, keys=layout_keys, values=explicit.values or ["y"])
    if explicit.values:
        named = {tables[-1].find_column([name]) for name in explicit.values} | {None}
        plans = [n for n in options.known_ahead or () if tables[-1].find_column([n]) not in named]
        explicit = replace(explicit, values=[*explicit.values, *plans])
    keys |= infer_settings(tables, explicit)
    _mark_known_ahead(keys["metrics"], options.known_ahead or [])
    optional = set() if explicit.values else _find_optional_metrics(keys["metrics"])
    return _set_job_frequency(_load_valid_metrics(optional, opened, keys, path, today), options)


def _set_job_frequency(loaded: LoadedSource, options: ReadingOptions) -> LoadedSource:
    is_coarser = options.frequency != loaded.source.frequency
    return replace(loaded, job_frequency=options.frequency) if is_coarser else loaded


def _mark_known_ahead(metrics: dict[str, dict[str, Any]], names: list[str]) -> None:
    for name in names:
        matches = [
            metric
            for key, metric in metrics.items()
            if to_identifier(name) in (key, to_identifier(metric.get("column", "")))
        ]
        if not matches:
            raise UserError(describe_unknown_name("column of values", name, metrics))
        for metric in matches:
            metric["known_ahead"] = True


def _find_optional_metrics(metrics: dict[str, dict[str, Any]]) -> set[str]:
    """Return the metrics that are neither flows nor read from the file's main column."""
    columns = [metric.get("column", "") for metric in metrics.values()]
    main = next(filter(is_quantity_header, columns), columns[0])
    return {
        name
        for name, metric in metrics.items()
        if metric.get("column", "") != main and metric["kind"] != "flow"
    }


def _load_valid_metrics(
    optional: set[str], opened: list[OpenedFile], keys: dict[str, Any], path: Path, today: date
) -> LoadedSource:
    """Read the files, omitting any `optional` metric whose errors would block the others."""
    errors: dict[str, str] = {}
    now = datetime.now(UTC)
    while True:
        metrics = {n: m for n, m in keys.get("metrics", {}).items() if n not in errors}
        retained = keys | ({"metrics": metrics} if metrics else {})
        source = _parse_source(retained, path)
        moment = _choose_moment(source, today, now)
        try:
            reading = read_opened_files(source, opened, moment)
            if beds := [] if source.stays else infer_capacity_pairs(source, reading.rows).values():
                retained["metrics"] = metrics | {
                    n: metrics[n] | {"known_ahead": True} for n in beds
                }
                source = _parse_source(retained, path)
            validation = validate_with_polars(reading, source, moment)
        except MetricError as error:
            if error.metric not in optional:
                raise
            errors[error.metric] = str(error)
            continue
        failing = _find_failing_metrics(reading, validation) if validation.hold_reasons else {}
        if not failing or failing.keys() - optional:
            break
        errors |= failing
    validation.warnings[:0] = [f"{name} is not read: {reason}" for name, reason in errors.items()]
    return LoadedSource(path.name, retained, source, reading, validation, today, now)


def _find_failing_metrics(reading: ReadResult, validation: Validation) -> dict[str, str]:
    """Return the metrics whose share of failing rows is too high, each with its first error."""
    checked = dict(reading.rows.group_by("metric").agg((~pl.col("is_missing")).sum()).rows())
    failed = validation.quarantined.group_by("metric", maintain_order=True).agg(
        pl.len(), pl.col("line", "reason").first()
    )
    return {
        name: f"{count:,} of its values fail, as on line {line}: {reason}"
        for name, count, line, reason in failed.rows()
        if count > MAX_FAILED_SHARE * checked.get(name, 0)
    }


def load_source(workspace: Workspace, name: str) -> LoadedSource:
    """Read and validate the file or URL source `name` in the settings of `workspace`."""
    settings = load_settings(workspace.config)
    if name not in settings.sources:
        message = describe_unknown_name("source", name, settings.sources)
        raise UserError(f"{workspace.config}: {message}")
    source, today = settings.sources[name], settings.service.get_today()
    if source.path:
        return LoadedSource.from_files(name, source, list_source_files(source), today)
    from wardcast.ingest.http.download import download_files

    with tempfile.TemporaryDirectory() as directory:
        files = download_files(source, settings.service, Path(directory))
        try:
            return LoadedSource.from_files(name, source, files, today)
        except SourceError as error:
            secrets = Secrets.from_request(to_list(source.url), source.headers)
            raise secrets.redact_error(error) from None


def _to_explicit_settings(options: ReadingOptions) -> ExplicitSettings:
    where: dict[str, list[str]] = {}
    for condition in options.where or ():
        column, equals, value = condition.partition("=")
        if not equals:
            message = t"{Option('where')} '{condition}' has no '='"
            raise UserError(message, setting="where", hint="write it as COLUMN=VALUE")
        where.setdefault(column.strip(), []).append(value.strip())
    keys = {key: value for key in SOURCE_KEYS if (value := getattr(options, key))}
    keys |= {"as_of": options.as_of_column} if options.as_of_column else {}
    keys |= {"id": options.stay_id} if options.stay_id else {}
    return ExplicitSettings(
        keys, tuple(options.value or ()), where, options.metric, options.kind, options.sum
    )


def _parse_source(keys: dict[str, Any], path: Path) -> Source:
    return parse_settings({"sources": {"file": keys}}, Path.cwd(), path.name).sources["file"]
