"""Find the label columns that form a row's key: its location, version and measure."""

import re
from dataclasses import dataclass, replace

from wardcast.core.text import normalize_words
from wardcast.ingest.inference.roles import MIN_RECURRENCE, assign_roles
from wardcast.ingest.inference.sample import MIN_SPLIT_RATIO, TableSample
from wardcast.ingest.inference.scoring import Score, choose_best, weigh_evidence
from wardcast.ingest.parsing import header_keywords as keywords
from wardcast.ingest.parsing.header_keywords import LOCATION, matches_header
from wardcast.ingest.tables.table import Table


@dataclass(eq=False)
class ColumnProfile:
    """The columns of a `sample` that hold values, and those that hold labels."""

    sample: TableSample
    value_columns: list[int]
    label_columns: list[int]

    @classmethod
    def from_sample(cls, sample: TableSample) -> ColumnProfile:
        roles = assign_roles(sample).items()
        return cls(
            sample, [c for c, r in roles if r == "value"], [c for c, r in roles if r == "label"]
        )

    @property
    def table(self) -> Table:
        return self.sample.table

    @property
    def _text_columns(self) -> list[int]:
        return [c for c in self.label_columns if c not in self.table.date_columns]

    def _match_columns(self, pattern: re.Pattern[str], columns: list[int]) -> list[int]:
        return [c for c in columns if matches_header(pattern, self.table.headers[c])]

    def find_location_columns(self) -> tuple[int | None, int | None]:
        """Return the indices of the location key column and the location name column."""
        texts, count = self._text_columns, self.sample.count_distinct
        locations = self._match_columns(LOCATION, texts)
        others = [c for c in texts if not matches_header(keywords.MEASURE, self.table.headers[c])]
        candidates = list(dict.fromkeys([*locations, *others]))
        scores: dict[int | None, Score] = {None: Score()} | {
            c: Score(weigh_evidence(True, self.sample.is_splitting([], c)), c in locations)
            for c in candidates
        }
        if (best := choose_best(scores)) is None:
            return None, None
        for column in candidates:
            # Prefer the finer of two nested columns, such as province within region.
            is_nested = count(column, best) <= MIN_SPLIT_RATIO * count(column)
            is_location = (
                column in locations or self.sample.compute_recurrence(column) >= MIN_RECURRENCE
            )
            if is_nested and self.sample.is_splitting([best], column) and is_location:
                best = column
        equivalents = [c for c in others if self._are_equivalent(c, best)]
        codes = [c for c in equivalents if self._is_code(c)]
        names = [c for c in equivalents if c not in codes and (c in locations or c == best)]
        if not codes or not names:
            return best, None
        code, name = max(codes, key=self._is_non_numeric), names[0]
        is_renamed = count(code, name) > min(count(code), count(name))
        return (code, name) if self._is_non_numeric(code) or is_renamed else (name, None)

    def find_level_columns(self) -> list[int]:
        """Return the hospital and ward columns, if ward names repeat across hospitals."""
        wards = self._match_columns(keywords.WARD, self._text_columns)
        locations = [c for c in self._match_columns(LOCATION, self.label_columns) if c not in wards]
        code, name = replace(self, label_columns=locations).find_location_columns()
        hospital = code if name is None else name
        if hospital is None or not wards:
            return []
        ward = min(wards, key=lambda c: (self._is_code(c), -self.sample.count_distinct(c)))
        shared = self.sample.count_keys([hospital, ward]) - self.sample.count_keys([ward])
        is_repeated = shared >= MIN_RECURRENCE * self.sample.count_keys([])
        return (
            [hospital, ward] if is_repeated and self.sample.is_splitting([hospital], ward) else []
        )

    def _are_equivalent(self, one: int, other: int) -> bool:
        """Return whether two columns map one-to-one, tolerating an occasional rename."""
        return not self.sample.is_splitting([one], other) and not self.sample.is_splitting(
            [other], one
        )

    def _is_code(self, column: int) -> bool:
        header = normalize_words(self.table.headers[column])
        is_hub_key = header == "location" and self.table.find_column(["location_name"]) is not None
        return is_hub_key or matches_header(keywords.CODE, header)

    def _is_non_numeric(self, code: int) -> bool:
        """A numeric code is less informative than a name, so it is not preferred as the key."""
        return bool(self.sample.rows[str(code)].str.contains(r"\D").any())

    def find_as_of_column(self, key_columns: list[int]) -> int | None:
        """Return the column of report dates, if rows with equal `key_columns` have revisions."""
        dates = [c for c in self.table.date_columns if c in self.label_columns]
        candidates, rest = (
            self._match_columns(keywords.VERSION, dates),
            self._text_columns + key_columns,
        )
        key_count = self.sample.count_keys(rest)
        return next((c for c in candidates if self.sample.count_keys([*rest, c]) > key_count), None)

    def find_group_columns(self, key_columns: list[int]) -> list[int]:
        """Return the label columns needed, besides `key_columns`, to make rows unique."""
        groups: list[int] = []
        texts = self._text_columns
        for column in sorted(
            texts, key=lambda c: (self._is_code(c), self.sample.count_distinct(c))
        ):
            if self.sample.is_splitting([*key_columns, *groups], column):
                groups.append(column)
        return sorted(groups)
