"""Run the custom expectations in a source's settings, always with Great Expectations."""

from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from wardcast.core.errors import SourceError
from wardcast.core.text import clean_text
from wardcast.expectations.suite import get_batch_definition
from wardcast.settings.expectation import Expectation

if TYPE_CHECKING:
    from great_expectations.expectations.expectation import Expectation as Check

# Expectation types that compare a value with the rest of its series.
PER_SERIES_TYPES = ("_increasing", "_decreasing", "_z_scores_", "_outliers", "_be_unique")


class ExpectationResult(NamedTuple):
    is_passed: bool
    # The `position` of each failing row. A failed aggregate expectation fails all its rows.
    failed_indices: list[int]
    checked_count: int
    holds_source: bool
    summary: str


def run_custom_expectation(expectation: Expectation, rows: pl.DataFrame) -> ExpectationResult:
    """Run `expectation` on `rows`, which have a `position` and are sorted by key."""
    batches, check = get_batch_definition(), _build_check(expectation)
    from great_expectations.expectations.expectation import ColumnMapExpectation

    is_row_wise = isinstance(check, ColumnMapExpectation)
    is_by_series = any(part in expectation.type for part in PER_SERIES_TYPES)
    if is_by_series or not is_row_wise:
        rows = rows.unique(["series", "date"], keep="last").sort("series", "date")
    failed: list[int] = []
    is_passed, observed = True, None
    parts = rows.partition_by("series") if is_by_series else [rows]
    for part in filter(len, parts):
        table = part.select("value", "location", "date").to_pandas()
        if part.schema["date"] == pl.Date:
            table["date"] = table["date"].dt.date
        result = batches.get_batch({"dataframe": table}).validate(check, result_format="COMPLETE")
        if message := _find_exception_message(result.exception_info):
            raise _make_error(expectation, message)
        if not result.success:
            is_passed, observed = False, result.result.get("observed_value")
        indices = result.result.get("unexpected_index_list")
        if indices is not None:
            failed += part["position"].gather(indices).to_list()
        elif not result.success:
            failed += part["position"].to_list()
    summary = f"{len(failed):,} of {len(rows):,} values fail"
    if not is_row_wise and observed is not None:
        summary = f"found {clean_text(str(observed))[:100]}"
    holds = expectation.on_failure == "hold" if expectation.on_failure else not is_row_wise
    return ExpectationResult(is_passed, failed, len(rows), holds, summary)


def _build_check(expectation: Expectation) -> Check:
    from great_expectations.exceptions.exceptions import GreatExpectationsError
    from great_expectations.expectations.registry import get_expectation_impl

    try:
        check_class: Any = get_expectation_impl(expectation.type)
        check: Check = check_class(column=expectation.column, **expectation.arguments)
    except (GreatExpectationsError, ValueError, TypeError) as error:
        raise _make_error(expectation, str(error)) from None
    return check


def _find_exception_message(info: dict[str, Any] | None) -> str | None:
    """`info` reports an exception either at its top level, or under each metric that raised one."""
    reports = [info or {}, *(each for each in (info or {}).values() if hasattr(each, "get"))]
    raised = (report for report in reports if report.get("raised_exception"))
    return next((str(report.get("exception_message")) for report in raised), None)


def _make_error(expectation: Expectation, message: str) -> SourceError:
    return SourceError(
        f"expectations: '{expectation.label}' cannot be run ({clean_text(message)[:300]})",
        setting="expectations",
        hint="correct its arguments in the settings",
    )
