"""The suite as data, and two engines that run it with identical results."""

import logging
import os
import tomllib
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from wardcast.core.garbage_collection import suspend_garbage_collection

if TYPE_CHECKING:
    from great_expectations.core.batch_definition import BatchDefinition

# Great Expectations makes several copies of its input, so batches limit its memory use.
BATCH_ROWS = 1_000_000


class Rule(NamedTuple):
    name: str
    type: str
    kwargs: dict[str, Any]
    reason: str


# Takes derived columns and rules, and returns the indices of the rows that fail each rule.
type Engine = Callable[[pl.DataFrame, Sequence[Rule]], list[list[int]]]


@cache
def load_stages() -> dict[str, list[Rule]]:
    text = files("wardcast.expectations").joinpath("suite.toml").read_text("utf-8")
    return {stage: [Rule(**rule) for rule in rules] for stage, rules in tomllib.loads(text).items()}


def run_in_polars(columns: pl.DataFrame, rules: Sequence[Rule]) -> list[list[int]]:
    """Run `rules` on `columns` without Great Expectations, which takes seconds to import."""
    return [
        columns.select(pl.arg_where(~_to_predicate(rule))).to_series().to_list() for rule in rules
    ]


def _to_predicate(rule: Rule) -> pl.Expr:
    column = pl.col(rule.kwargs["column"])
    match rule.type:
        case "expect_column_values_to_not_be_null":
            return column.is_not_null()
        case "expect_column_values_to_be_in_set":
            return column.is_in(rule.kwargs["value_set"])
        case "expect_column_values_to_be_between":
            low, high = rule.kwargs.get("min_value", -inf), rule.kwargs.get("max_value", inf)
            return column.cast(pl.Float64).is_between(low, high)
    raise NotImplementedError(rule.type)


@cache
def get_batch_definition() -> BatchDefinition[Any]:
    """Import Great Expectations, and return a batch definition for pandas data frames."""
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    logging.getLogger("great_expectations").setLevel(logging.WARNING)
    with suspend_garbage_collection():
        import great_expectations as gx
        from great_expectations.data_context.types.base import (
            DataContextConfig,
            InMemoryStoreBackendDefaults,
            ProgressBarsConfig,
        )

    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        progress_bars=ProgressBarsConfig(globally=False),
        analytics_enabled=False,
    )
    context = gx.get_context(project_config=config, mode="ephemeral")
    asset = context.data_sources.add_pandas("source").add_dataframe_asset("rows")
    return asset.add_batch_definition_whole_dataframe("rows")


def run_in_great_expectations(columns: pl.DataFrame, rules: Sequence[Rule]) -> list[list[int]]:
    """Run `rules` on `columns`. Each tests one value at a time, so only distinct ones are sent."""
    batches = get_batch_definition()
    import great_expectations as gx
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    expectations = [
        ExpectationConfiguration(rule.type, rule.kwargs, meta={"name": rule.name}) for rule in rules
    ]
    suite = gx.ExpectationSuite("rows", expectations=expectations)
    distinct = _to_distinct_values(columns)
    failed: dict[str, list[int]] = {rule.name: [] for rule in rules}
    for start in range(0, len(distinct), BATCH_ROWS):
        batch = batches.get_batch({"dataframe": distinct.slice(start, BATCH_ROWS).to_pandas()})
        for outcome in batch.validate(suite, result_format="COMPLETE").results:
            assert outcome.expectation_config is not None
            if "unexpected_index_list" not in outcome.result:
                raise RuntimeError(f"Great Expectations failed: {outcome.exception_info}")
            indices = outcome.result["unexpected_index_list"]
            failed[outcome.expectation_config.meta["name"]] += [start + p for p in indices]
    return [
        _find_rows(columns[name], distinct[name].gather(failed[rule.name]))
        for rule in rules
        for name in [rule.kwargs["column"]]
    ]


def _to_distinct_values(columns: pl.DataFrame) -> pl.DataFrame:
    """Return each column's distinct values, padded to one length by repeating the last."""
    distinct = [column.unique() for column in columns]
    length = max(map(len, distinct))
    return pl.DataFrame(
        [
            each.extend_constant(each[-1], length - len(each)) if length else each
            for each in distinct
        ]
    )


def _find_rows(column: pl.Series, values: pl.Series) -> list[int]:
    if values.is_empty():
        return []
    return column.is_in(values.unique().implode(), nulls_equal=True).arg_true().to_list()
