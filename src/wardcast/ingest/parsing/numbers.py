"""Parse number cells: decimal and grouping marks, symbols, missing and suppressed values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from wardcast.core.text import clean_text, fold_text
from wardcast.settings.source import DecimalMark

MISSING = frozenset(
    {"", "-", "--", "–", "—", ".", "..", "...", "…", ":", "?", "na", "n/a", "n.a.", "#n/a", "<na>"}
    | {"nan", "null", "none", "\\n", "missing", "unknown", "no data", "not applicable"}
    | {"not available", "not reported", "unreliable", "[x]", "[z]"}
)
# Small counts that a publisher suppresses, with or without an upper limit.
CENSORED_RANGE = r"(?:(?:[<≤]=?|less than|fewer than|under) ?\d+|[01] ?(?:-|–|to) ?(?:[3-9]|10))\*?"
SUPPRESSION_MARK = (
    r"supp?r?\.?|suppressed|redacted|masked|censored|\*+|n\.?p\.?|[\[(][cs][\])]|\[low\]|†"
)
SUPPRESSED = rf"^(?:{CENSORED_RANGE}|{SUPPRESSION_MARK})$"
# One mark followed by three digits: a thousands separator or a decimal mark, depending on locale.
AMBIGUOUS_NUMBER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
# Normalising to NFKC would also turn a footnote's mark, as in 12¹, into a digit.
FULL_WIDTH = dict(zip("０１２３４５６７８９．，－％", "0123456789.,-%", strict=True))
NUMBER_LIKE = re.compile(r"""[-+−($€£¥'=" ]*[.,]?\d[\d.,'’ ]*(?:e[+-]?\d+)?[%$€£)" ]*""", re.I)


def is_number(text: str) -> bool:
    """Return whether the cleaned cell `text` looks numeric. Used to classify columns."""
    return NUMBER_LIKE.fullmatch(text) is not None


def is_blank(text: str) -> bool:
    """Return whether `text` marks a missing or suppressed value."""
    return fold_text(text) in MISSING or re.match(SUPPRESSED, fold_text(text)) is not None


def is_numeric_column(column: pl.Series) -> bool:
    """Return whether at least half of a sample of the non-blank cells of `column` are numbers."""
    filled = column.drop_nulls()
    sample = [clean_text(cell) for cell in filled.gather_every(len(filled) // 30 + 1)]
    cells = [cell for cell in sample if not is_blank(cell)]
    if not cells:
        return bool(filled.str.contains(r"\d").any())
    return 2 * sum(map(is_number, cells)) >= len(cells)


def format_lossless_number(number: pl.Expr) -> pl.Expr:
    """Format `number` as text that parses back exactly under either decimal mark."""
    text = number.cast(pl.String).str.strip_suffix(".0")
    return pl.when(text.str.contains(AMBIGUOUS_NUMBER)).then(text + "0").otherwise(text)


@dataclass(frozen=True, eq=False)
class ParsedNumbers:
    """The distinct cells of a column, each parsed with a decimal point and a decimal comma."""

    # text, point, comma, is_missing, is_suppressed, and the limit that a suppressed cell states
    cells: pl.DataFrame

    @classmethod
    def from_column(
        cls, column: pl.Series, missing: Iterable[str], read_as: dict[str, float]
    ) -> ParsedNumbers:
        """Parse `column`, with extra `missing` markers and `read_as` text-to-value overrides."""
        texts = column.unique().drop_nulls().alias("text")
        missing = [*MISSING, *map(fold_text, missing)]
        read_as = {fold_text(text): value for text, value in read_as.items()}
        # Most cells are plain integers, which need none of the patterns.
        is_plain = texts.str.contains(r"^[0-9]+$") & ~texts.is_in([*missing, *read_as])
        plain = texts.filter(is_plain)
        cells = plain.to_frame().with_columns(
            **dict.fromkeys(["point", "comma"], plain.cast(pl.Float64)),
            **dict.fromkeys(["is_missing", "is_suppressed"], False),
            limit=pl.lit(None, pl.Float64),
        )
        if len(others := texts.filter(~is_plain)):
            cells = pl.concat([cells, _parse_cells(others, missing, read_as)])
        return cls(cells)

    @property
    def decimal_marks(self) -> set[DecimalMark]:
        """The decimal marks for which some cell parses with that mark only."""
        point, comma = self.cells["point"], self.cells["comma"]
        proofs: dict[DecimalMark, pl.Series] = {
            ".": point.is_finite() & comma.is_null(),
            ",": comma.is_finite() & point.is_null(),
        }
        return {mark for mark, is_proof in proofs.items() if is_proof.any()}

    @property
    def ambiguous(self) -> pl.DataFrame:
        return self.cells.filter(pl.col("point") != pl.col("comma"))

    def resolve_values(self, mark: DecimalMark, is_strict: bool) -> pl.DataFrame:
        """Return each text's value under `mark`, else under the other mark unless `is_strict`."""
        order = ["point", "comma"] if mark == "." else ["comma", "point"]
        value = pl.coalesce(order[:1] if is_strict else order)
        return self.cells.select("text", "is_missing", "is_suppressed", "limit", value=value + 0.0)


def _parse_cells(texts: pl.Series, missing: list[str], read_as: dict[str, float]) -> pl.DataFrame:
    """Return `ParsedNumbers.cells` of `texts`. `missing` and the keys of `read_as` are folded."""
    folded, bare = pl.col("folded"), pl.col("bare")
    override = folded.replace_strict(read_as, default=None, return_dtype=pl.Float64)
    is_missing = folded.is_in(missing) & override.is_null()
    is_suppressed = folded.str.contains(SUPPRESSED) & override.is_null() & ~is_missing
    limit = folded.str.extract(r"(\d+)\*?$").cast(pl.Float64, strict=False)
    return (
        texts.to_frame()
        .with_columns(folded=_fold_text(pl.col("text")))
        .with_columns(bare=_strip_symbols(folded))
        .select(
            "text",
            point=pl.coalesce(override, pl.when(~is_missing).then(_parse_number(bare, ".", ","))),
            comma=pl.coalesce(override, pl.when(~is_missing).then(_parse_number(bare, ",", "."))),
            is_missing=is_missing | is_suppressed,
            is_suppressed=is_suppressed,
            limit=pl.when(is_suppressed).then(limit),
        )
    )


def _fold_text(text: pl.Expr) -> pl.Expr:
    visible = (
        text.str.replace_many(FULL_WIDTH)
        .str.replace_all(r"\p{Cf}", "")
        .str.replace_all(r"\s+", " ")
    )
    return visible.str.strip_chars().str.to_lowercase()


def _strip_symbols(text: pl.Expr) -> pl.Expr:
    """Remove currency, percent and spreadsheet text markers, and normalize the minus sign."""
    return (
        text.str.replace(r"""^(?:'|="(.*)"$)""", "${1}")
        .str.replace(r"^\((.*)\)$", "-${1}")
        .str.replace(r"^[−–]", "-")
        .str.replace(r"^(-?)[$€£¥] ?", "${1}")
        .str.replace(r" ?[%$€£]$", "")
    )


def _parse_number(text: pl.Expr, decimal_mark: str, group_mark: str) -> pl.Expr:
    groups = f"[{group_mark} '’]"
    # The second form is the Indian 1,23,456.
    integer = rf"(?:\d*|[1-9]\d{{0,2}}(?:{groups}\d{{3}})+|[1-9]\d?(?:,\d\d)+{groups}\d{{3}})"
    is_valid = text.str.contains(
        rf"^[+-]?(?:{integer}(?:[{decimal_mark}]\d*)?(?:e[+-]?\d+)?|inf|infinity)$"
    )
    plain = text.str.replace_all(groups, "").str.replace(decimal_mark, ".", literal=True)
    return pl.when(is_valid).then(plain.cast(pl.Float64, strict=False))
