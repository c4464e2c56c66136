"""The property of exports: reading gives the true counts, or a refusal that names the cause.

Counts must be exact, except where an export lacks the information:

- Patients who are in no extract can only be estimated. Counts may then be off by
  MAX_OMITTED_PATIENTS or MAX_OMITTED_SHARE, whichever is more.
- A lost discharge allows an error of one patient while a real stay could still last. So does a
  real open stay that is unusually long, since it may be taken for a lost one.
- The last period of an extract taken on an earlier day may look complete, and lack a few events.
  With dates only, it may lack any number.
- A real open stay that is over twice as long as any finished one looks like a lost discharge. Its
  row is refused with the setting that decides it, and the counts must be exact with that setting.
- Spells and episodes give no ward's counts, and ward moves with no id give only occupancy.
"""

import re
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from support.export_files import draw_style, write_count_files, write_stay_files
from support.export_operators import export_stays
from support.hospital import BLOCK_HOURS, NEW_NAMES, WARDS, simulate_hospital
from wardcast.core.errors import UserError
from wardcast.core.time_index import to_source_moment
from wardcast.ingest.inference.source import ExplicitSettings, infer_settings
from wardcast.ingest.inference.stays import infer_stay_settings
from wardcast.ingest.reader import open_files, read_opened_files
from wardcast.ingest.validation.validator import validate_with_polars
from wardcast.settings.source import Source

MAX_OMITTED_PATIENTS, MAX_OMITTED_SHARE = 3, 0.1
MAX_UNSEEN_EVENTS = 5
# An export that must load must give at least this share of the counts in its window.
MIN_LOADED_SHARE = 0.8
COUNTS_SHARE, SUBDAILY_SHARE = 0.12, 0.3
KEY = ["metric", "ward", "date"]


class Outcome(NamedTuple):
    seed: int
    description: str
    # Whether the export is clean or unambiguous, and so must load.
    is_clean: bool
    refusal: str | None = None
    # "wrong count", "needless refusal", "unnamed cause" or "too few counts", with details.
    violation: str | None = None
    checked_count: int = 0
    inexact_count: int = 0
    # Whether a real stay was refused as lost, and the export read again with `max_open_days`.
    needs_setting: bool = False


def check_export(seed, operators=None, frequency=None):
    """Simulate a hospital from `seed`, export it, read it, and compare the result with the truth.

    Args:
        seed: Decides the hospital, the style of its files, and any argument that is None.
        operators: The export operators to apply.
        frequency: The frequency at which to count.
    """
    rng = np.random.default_rng(seed)
    if frequency is None:
        subdaily = str(rng.choice(["hour"] * 6 + list(BLOCK_HOURS)))
        frequency = subdaily if rng.random() < SUBDAILY_SHARE else "day"
    hospital, style = simulate_hospital(rng, frequency), draw_style(rng)
    truth, export = hospital.count_truth(), export_stays(hospital, rng, operators)
    is_counts = operators is None and rng.random() < COUNTS_SHARE
    names = ["counts"] if is_counts else export.operators
    description = f"{frequency} in {hospital.time_zone}: {', '.join(names)}; {style}"
    outcome = Outcome(seed, description, is_clean=is_counts or not export.error_patterns)
    with tempfile.TemporaryDirectory() as directory:
        if is_counts:
            export = export_stays(hospital, rng, [None])
            paths, metrics = write_count_files(hospital, truth, rng, style, Path(directory))
        else:
            paths, metrics = write_stay_files(export, style, Path(directory)), {}
        try:
            validation = _read_export(paths, export, metrics)
            if _has_refused_real_stay(validation, export):
                outcome = outcome._replace(needs_setting=True)
                validation = _read_export(paths, export, metrics, max_open_days=3650)
            rows, refusal = validation.rows, "; ".join(validation.hold_reasons)
        except UserError as error:
            refusal = str(error)
    if refusal:
        violation = None
        if not re.search("|".join(export.error_patterns) or "^$", refusal):
            violation = (
                f"{'unnamed cause' if export.error_patterns else 'needless refusal'}: {refusal}"
            )
        return outcome._replace(refusal=refusal, violation=violation)
    return _compare_counts(rows, truth, export, outcome)


def _has_refused_real_stay(validation, export):
    """Return whether one row is quarantined as lost, and the truth has a stay that explains it."""
    if (
        export.lost_starts
        or validation.quarantined["reason"].str.contains("max_open_days").sum() != 1
    ):
        return False
    spells, start, end = export.hospital.segments, pl.col("spell_start"), pl.col("spell_end")
    listed = spells.filter(end >= export.hospital.to_midnight(0))
    age = (export.taken_at - start).filter(end >= export.taken_at).max()
    return listed.select(age > 2 * (end - start).filter(end < export.taken_at).max()).item()


def _read_export(paths, export, metrics, **stay_settings):
    """Read and validate `paths` with inferred columns."""
    hospital = export.hospital
    keys = {"frequency": hospital.frequency, "time_zone": hospital.time_zone}
    opened = open_files(paths, None, [])
    tables = [table for file in opened for table in file.tables]
    explicit = ExplicitSettings(keys)
    keys = infer_stay_settings(tables[-1], explicit) or infer_settings(tables, explicit)
    if metrics:
        # The kind of a count is a matter of its header, which is not under test.
        names = {header.upper(): name for header, name in metrics.items()}
        keys["metrics"] = {
            name: {"column": header, "kind": "level" if name == "occupancy" else "flow"}
            for header, name in names.items()
            if name not in ("date", "ward")
        }
        keys = {key: value for key, value in keys.items() if key not in ("across", "ignore")}
        keys["aliases"] = {new: old for old, new in NEW_NAMES.items()}
    if stay_settings:
        keys["stays"] |= stay_settings
    source = Source(path=str(paths[0].parent if len(paths) > 1 else paths[0]), **keys)
    now = datetime.fromtimestamp(export.read_at, UTC).astimezone(ZoneInfo(hospital.time_zone))
    today = to_source_moment(now, hospital.frequency, hospital.time_zone)
    return validate_with_polars(read_opened_files(source, opened, today), source, today)


def _compare_counts(rows, truth, export, outcome):
    old_names = {new: old for old, new in NEW_NAMES.items()}
    ward = pl.col("location").str.replace(r".* / ", "").replace(old_names)
    rows = rows.with_columns(ward=ward, metric=pl.col("metric").cast(pl.String))
    by_ward = rows.filter(pl.col("ward").is_in(WARDS))
    # A ward that has not opened has no rows, and so adds nothing to the hospital.
    parts = by_ward if len(by_ward) else rows
    actual = parts.group_by("metric", "date").agg(pl.sum("value"), ward=pl.lit("all"))
    totals = rows.filter(location="Northfield") if len(by_ward) else rows.clear()
    columns = [*KEY, "value"]
    actual = [actual.select(columns), totals.with_columns(ward=pl.lit("all")).select(columns)]
    if not export.omits_moves:
        actual.append(by_ward.group_by(KEY).agg(pl.sum("value")))
    hospital_truth = truth.group_by("metric", "date", "start", "end").agg(pl.sum("value"))
    truth = pl.concat([truth, hospital_truth.with_columns(ward=pl.lit("all"))], how="diagonal")
    compared = pl.concat(actual).join(truth.rename({"value": "truth"}), on=KEY, how="left")
    if export.has_moves and not export.id_column:
        compared = compared.filter(metric="occupancy")
    errors = (compared["value"] - compared["truth"]).abs().fill_null(np.inf).to_numpy()
    wrong = compared.filter(errors > _compute_allowances(compared, export)).sort("date")
    outcome = outcome._replace(checked_count=len(errors), inexact_count=int((errors > 0).sum()))
    if len(wrong):
        examples = wrong.select(*KEY[:2], pl.col("date").cast(pl.String), "value", "truth")
        details = f"{len(wrong)}, from {examples.row(0)} to {examples.row(-1)}"
        return outcome._replace(violation=f"wrong count: {details}")
    window = pl.col("start") >= export.hospital.to_midnight(0), pl.col("end") <= export.taken_at
    expected_count = len(hospital_truth.filter(*window, metric="occupancy"))
    loaded_count = compared.filter(*window, metric="occupancy")["date"].n_unique()
    if outcome.is_clean and loaded_count < MIN_LOADED_SHARE * expected_count:
        return outcome._replace(violation=f"too few counts: {loaded_count} of {expected_count}")
    return outcome


def _compute_allowances(compared, export):
    """Return the error that the information in `export` leaves possible, for each count."""
    starts, ends, truth = (compared[name].to_numpy() for name in ("start", "end", "truth"))
    allowances = np.zeros(len(compared))
    if export.omits_patients:
        allowances += np.maximum(MAX_OMITTED_PATIENTS, MAX_OMITTED_SHARE * truth)
    if export.lost_starts:
        segments, lost = export.hospital.segments, np.sort(export.lost_starts)
        lengths = segments["spell_end"] - segments["spell_start"]
        # A reader knows lengths in whole periods.
        longest = lengths.max() + 2 * np.nanmax(ends - starts, initial=0)
        is_open = pl.col("spell_end") >= export.taken_at
        is_long = export.taken_at - pl.col("spell_start") > lengths.quantile(0.9)
        long_stays = segments.filter(is_open, is_long).unique("spell")["spell_start"].sort()
        allowances += np.searchsorted(long_stays.to_numpy(), ends)
        allowances += np.searchsorted(lost, ends) - np.searchsorted(lost, starts - 3 * longest)
    if export.taken_at < export.read_at:
        unseen = np.maximum(MAX_UNSEEN_EVENTS, truth * export.is_date_only)
        allowances += unseen * (ends > export.taken_at) * (ends < export.read_at)
    return allowances
