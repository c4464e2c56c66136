import pytest

from wardcast.cli.messages import format_flag
from wardcast.core.errors import Option


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (Option("date_order", "day-first"), "--date-order day-first"),
        (Option("date_order"), "--date-order"),
        (Option("sum", True), "--sum"),
        (Option("sheet", "*"), "--sheet '*'"),
        (Option("decimal", ","), 'decimal = ","'),
    ],
)
def test_format_flag_falls_back_to_settings_key(option, expected):
    assert format_flag(option, {"--date-order", "--sum", "--sheet"}) == expected
