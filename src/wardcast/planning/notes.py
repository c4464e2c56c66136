"""Build the `note` column of a table that is computed on a `PathGrid`."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from wardcast.models.contract import Bools
from wardcast.models.registry import ADJUSTED
from wardcast.planning.path_grid import PathGrid


def join_notes(is_valid: Bools, notes: Mapping[str, Bools]) -> pl.Expr:
    """Join the texts in `notes` whose mask is true, for each true cell of the (S, N) `is_valid`."""
    texts = (
        pl.when(pl.Series(np.broadcast_to(mask, is_valid.shape)[is_valid])).then(pl.lit(text))
        for text, mask in notes.items()
    )
    return pl.concat_str(texts, separator="; ", ignore_nulls=True).replace("", None)


def describe_adjustments(grid: PathGrid) -> dict[str, Bools]:
    """Return the note for the locations of `grid` whose forecast is adjusted."""
    return {"the forecast is adjusted": (grid.series["model"] == ADJUSTED).to_numpy()[:, None]}
