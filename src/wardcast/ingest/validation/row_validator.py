"""Run expectations on rows, and accumulate the results and the rejected rows."""

from dataclasses import dataclass, field

import polars as pl

from wardcast.core.text import fold_text
from wardcast.expectations.custom import run_custom_expectation
from wardcast.expectations.derived_columns import is_metric_in
from wardcast.expectations.suite import Engine, Rule, load_stages
from wardcast.forecasting.hierarchy import build_location_resolver
from wardcast.settings.source import Source


@dataclass
class RowValidator:
    engine: Engine
    rejected: list[pl.DataFrame] = field(default_factory=list)
    results: list[tuple[str, bool, int, int]] = field(default_factory=list)
    hold_reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def run_stage(self, stage: str, columns: pl.DataFrame) -> list[tuple[Rule, list[int]]]:
        """Record the results of `stage` on `columns`, and return each rule's failing indices."""
        rules = load_stages()[stage]
        failures = list(zip(rules, self.engine(columns, rules), strict=True))
        self.results += [
            (rule.name, not indices, len(indices), len(columns)) for rule, indices in failures
        ]
        return failures

    def validate_stage(self, rows: pl.DataFrame, stage: str, columns: pl.DataFrame) -> pl.DataFrame:
        """Run the rules of `stage` on the derived `columns`, and return the `rows` that pass."""
        failures = self.run_stage(stage, columns)
        if not any(indices for _, indices in failures):
            self.reject_rows(rows.clear(), pl.Series(dtype=pl.String))
            return rows
        reasons = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
        for rule, indices in reversed(failures):
            if indices:
                reasons.scatter(indices, rule.reason)
        return self.reject_rows(rows, reasons)

    def validate_custom(self, rows: pl.DataFrame, source: Source) -> pl.DataFrame:
        """Run the custom expectations of `source` in order, each on the `rows` that remain."""
        for expectation in source.expectations:
            is_selected = is_metric_in([expectation.metric])
            if expectation.location is not None:
                is_selected &= is_at_location(
                    build_location_resolver(source)(expectation.location), rows
                )
            result = run_custom_expectation(
                expectation, rows.with_row_index("position").filter(is_selected)
            )
            name = expectation.label
            self.results.append(
                (name, result.is_passed, len(result.failed_indices), result.checked_count)
            )
            if not result.checked_count:
                self.warnings.append(f"'{name}' has no values to check; correct its location")
            elif not result.is_passed and result.holds_source:
                self.hold_reasons.append(f"it fails '{name}': {result.summary}")
            elif not result.is_passed:
                reasons = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
                rows = self.reject_rows(
                    rows, reasons.scatter(result.failed_indices, f"it fails '{name}'")
                )
        return rows

    def reject_rows(
        self, rows: pl.DataFrame, reasons: pl.Series, is_excluded: bool = False
    ) -> pl.DataFrame:
        """Move the `rows` with non-null `reasons` to `rejected`, and return the others."""
        marked = rows.with_columns(reason=reasons, is_excluded=is_excluded)
        self.rejected.append(marked.filter(reasons.is_not_null()))
        return rows.filter(reasons.is_null())


def is_at_location(location: str, rows: pl.DataFrame) -> pl.Expr:
    """Select the `rows` whose location key or name matches `location`."""
    pairs = rows.select("location", "location_name").unique().rows()
    keys = [pair[0] for pair in pairs if fold_text(location) in map(fold_text, pair)]
    return pl.col("location").is_in(keys)
