"""Size limits for a source. Each is far above typical inputs and is checked early."""

from wardcast.core.errors import SourceError
from wardcast.settings.frequency_defaults import FREQUENCY_DEFAULTS

MAX_UNPACKED_BYTES = 1_000_000_000
MAX_ROWS = 20_000_000
MAX_COLUMNS = 20_000
MAX_SHEET_CELLS = 100_000_000
MAX_VALUES = 50_000_000
MAX_SPAN_YEARS = {name: defaults.max_span_years for name, defaults in FREQUENCY_DEFAULTS.items()}


# Real tables compress by at most 100:1 and fill much of their sheet. A small file that does neither
# can still exhaust memory, so above the exempt sizes these ratios are enforced.
EXEMPT_UNPACKED_BYTES, MAX_COMPRESSION_RATIO = 50_000_000, 200
EXEMPT_SHEET_CELLS, MAX_CELLS_PER_FILLED = 2_000_000, 20


def check_unpacked_size(source_label: str, size: int, packed_size: int) -> None:
    """Raise SourceError if `size` is too large, absolutely or relative to `packed_size`."""
    limit = min(MAX_UNPACKED_BYTES, max(EXEMPT_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * packed_size))
    check_limit(source_label, size, limit, "bytes when unpacked")


def check_limit(source_label: str, count: int, limit: int, unit: str) -> None:
    """Raise SourceError if `count` exceeds `limit`, both measured in `unit`."""
    if count > limit:
        raise SourceError(
            f"{source_label} has more than {limit:,} {unit}, which is the limit",
            code="limit_exceeded",
            hint="export fewer dates, locations or columns",
        )
