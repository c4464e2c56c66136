"""Read other teams' quantile forecasts from a hub's model-output files."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import polars as pl

from wardcast.core.errors import UserError
from wardcast.core.formatting import format_list
from wardcast.forecasting.issued import QUANTILES_DTYPE
from wardcast.hubs.rounds import SATURDAY
from wardcast.hubs.submissions import COLUMNS
from wardcast.models.contract import LEVELS

SUFFIXES = (".csv", ".csv.gz", ".parquet")
# The hyphen distinguishes these ids from the names of built-in models.
MODEL_ID = r"[\w+]+-[\w+-]+"
FILE_NAME = re.compile(rf"\d{{4}}-\d\d-\d\d-({MODEL_ID})\.")
KEY = ["model", "target", "location", "reference_date", "horizon"]


class ModelOutput(NamedTuple):
    # The KEY, target_date and quantiles.
    forecasts: pl.DataFrame
    notes: list[str]
    # Targets that occur in the file but were not requested.
    skipped_targets: set[str]


def find_output_files(path: Path) -> list[Path]:
    """List the data files at `path`: a file, a team's directory, model-output or a hub's clone."""
    if path.is_file():
        return [path]
    directory = path / "model-output" if (path / "model-output").is_dir() else path
    files = [file for file in directory.rglob("[!.]*") if file.name.endswith(SUFFIXES)]
    if not files:
        hint = "give a hub's model-output directory, or a directory or file in it"
        raise UserError(f"no CSV or Parquet file is at {path}", hint=hint)
    return sorted(files)


def read_model_output(path: Path, targets: Collection[str]) -> ModelOutput:
    """Read the quantile forecasts of `targets` from `path`, omitting and noting invalid ones."""
    rows = _read_file(path)
    is_past = pl.col("horizon").str.starts_with("-").fill_null(False)
    is_scored = pl.col("target").is_in(list(targets)) & (pl.col("output_type") == "quantile")
    skipped = set(rows.filter(~is_scored)["target"].drop_nulls()) - set(targets)
    level, value = pl.col("output_type_id"), pl.col("value")
    typed = rows.filter(is_scored & ~is_past).with_columns(
        pl.col("reference_date", "target_end_date").str.head(10).str.to_date("%F", strict=False),
        pl.col("horizon", "value").cast(pl.Float64, strict=False),
        level.cast(pl.Float64, strict=False).round(6),
        # A spreadsheet drops the zero of "01".
        pl.col("location").str.zfill(2),
    )
    forecasts = (
        typed.filter(level.is_in(LEVELS.tolist()) | level.is_null())
        .unique()
        .sort(level)
        .group_by(*KEY, target_date="target_end_date")
        .agg(levels=level, quantiles=value, is_finite=value.is_finite().fill_null(False).all())
    )
    days = (pl.col("target_date") - pl.col("reference_date")).dt.total_days()
    is_dated = (days == 7 * pl.col("horizon")) & (days % 7 == 0)
    is_dated &= pl.col("reference_date").dt.weekday() == SATURDAY + 1
    forecasts = forecasts.with_columns(
        reason=pl.when(~is_dated.fill_null(False) | pl.col("location").is_null())
        .then(pl.lit("no location, or dates that are not Saturdays a horizon apart"))
        .when(pl.col("levels").ne_missing(pl.lit(LEVELS.tolist())))
        .then(pl.lit(f"not one value at each of the {len(LEVELS)} levels"))
        .when(~pl.col("is_finite"))
        .then(pl.lit("a value that is not a number"))
        .when(pl.col("quantiles") != pl.col("quantiles").list.sort())
        .then(pl.lit("quantiles that decrease as the level increases"))
    )
    errors = (
        forecasts.drop_nulls("reason").group_by("reason").agg(pl.col("location").fill_null("?"))
    )
    notes = [
        f"{path}: left out {len(codes):,} forecasts, at {format_list(sorted(set(codes)))}: {error}"
        for error, codes in errors.sort("reason").rows()
    ]
    valid = forecasts.filter(pl.col("reason").is_null()).select(*KEY, "target_date", "quantiles")
    valid = valid.cast({"horizon": pl.Int64, "quantiles": QUANTILES_DTYPE})
    return ModelOutput(valid, notes, skipped)


def _read_file(path: Path) -> pl.DataFrame:
    """Return the hub's columns as text, with the model's name."""
    try:
        if path.suffix == ".parquet":
            rows = pl.read_parquet(path, glob=False, hive_partitioning=False)
        else:
            rows = pl.read_csv(path, infer_schema=False, null_values="NA", glob=False)
        if missing := [name for name in COLUMNS if name not in rows.columns]:
            raise UserError(
                f"{path} is not a hub's model output: it lacks {format_list(missing)}, "
                f"and has {format_list(rows.columns)}"
            )
        match = FILE_NAME.match(path.name)
        model = pl.col("model_id") if "model_id" in rows.columns else pl.lit(match and match[1])
        rows = rows.select(*COLUMNS, model=model).cast(pl.String)
    except (pl.exceptions.PolarsError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(f"{path} cannot be read ({reason})", hint="download it again") from None
    if not rows["model"].str.contains(f"^{MODEL_ID}$").fill_null(False).all():
        raise UserError(
            f"{path} has no valid model id",
            hint=f"name it <reference_date>-<team>-<model>{path.suffix}, "
            "or add a model_id column of <team>-<model>",
        )
    return rows
