"""Fill the fields of a source's URLs, such as `{latitude}`. `${NAME}` is not a field."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import Any

FIELD = re.compile(r"(?<!\$)\{(latitude|longitude|archive_start|archive_end)\}")
ARCHIVE_YEARS = 5
# An archive lags by about five days. Its end moves monthly, so its URL is stable in between.
ARCHIVE_LAG = timedelta(days=10)


def fill_url_fields(table: dict[str, Any]) -> dict[str, Any]:
    """Return the source `table` with the fields in its `url` replaced by their values."""
    month_start = datetime.now(UTC).date().replace(day=1)
    values = table | {
        "archive_start": date(month_start.year - ARCHIVE_YEARS, 1, 1),
        "archive_end": month_start - ARCHIVE_LAG,
    }

    def get_value(match: re.Match[str]) -> str:
        if (value := values.get(match[1])) is None:
            raise ValueError(f"its URL needs {match[1]}; set latitude and longitude, in degrees")
        return str(value)

    def fill_fields(url: Any) -> Any:
        if isinstance(url, list):
            return list(map(fill_fields, url))
        return FIELD.sub(get_value, url) if isinstance(url, str) else url

    return table | {"url": fill_fields(table["url"])} if "url" in table else table
