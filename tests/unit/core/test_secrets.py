import base64
import random
import string
from urllib.parse import parse_qs, quote, quote_plus, unquote, urlsplit

import pytest

from wardcast.core.secrets import Secrets, expand_url, format_url, get_safe_file_name

TOKEN = "k7Qz93xPa41LmW0c"


def test_expand_url_round_trips_secret_and_redact_message_masks_each_encoding(monkeypatch):
    rng = random.Random(0)
    url = "https://me:${KEY}@example.org/beds.csv?a=1&key=${KEY}&b=2"
    for _ in range(40):
        secret = "x" + "".join(rng.choices(string.ascii_letters + '0189+&=/#?@: é"', k=14)) + "7"
        monkeypatch.setenv("KEY", secret)
        parts = urlsplit(expand_url(url))
        assert parse_qs(parts.query) == {"a": ["1"], "key": [secret], "b": ["2"]}
        assert (unquote(parts.password), parts.hostname) == (secret, "example.org")
        secrets = Secrets.from_request([url])
        for variant in (secret, quote(secret, safe=""), quote_plus(secret)):
            assert secrets.redact_message(f"bad key '{variant}'") == "bad key '[secret]'"
        for prefix in ("", "a", "ab"):
            packed = base64.b64encode(f"{prefix}{secret}!".encode()).decode()
            assert packed[4:-4] not in secrets.redact_message(packed)


@pytest.mark.parametrize(
    ("url", "value", "expected"),
    [
        ("${X}", "https://h.org/a.csv?k=1&m=2", "https://h.org/a.csv?k=1&m=2"),
        ("https://${X}/a.csv", "h.org:8443", "https://h.org:8443/a.csv"),
        ("https://h.org/${X}", "in/a.csv?k=1", "https://h.org/in/a.csv?k=1"),
        ("https://h.org/a?${X}", "sv=1&sig=a%2Bb", "https://h.org/a?sv=1&sig=a%2Bb"),
        ("https://h.org/a?k=${X}", "a%2Bb", "https://h.org/a?k=a%2Bb"),
        ("https://${X}@h.org/a", "me:p/w", "https://me:p%2Fw@h.org/a"),
        ("slack://${X}", "T1/B2/c3", "slack://T1/B2/c3"),
    ],
)
def test_expand_url_substitutes_variable_for_any_url_part(monkeypatch, url, value, expected):
    monkeypatch.setenv("X", value)
    assert expand_url(url) == expected


@pytest.mark.parametrize(
    "url",
    [
        f"https://me:{TOKEN}@h.org/beds.csv",
        f"https://me:a/{TOKEN}@h.org/beds.csv",
        f"https://{TOKEN}@h.org/beds.csv",
        f"https://h.org/{TOKEN}/beds.csv",
        f"https://h.org/beds/{TOKEN}",
        f"https://h.org/beds/{TOKEN}.csv",
        f"https://h.org/beds.csv?api_key={TOKEN}",
        f"https://h.org/beds.csv?k={TOKEN}",
    ],
)
@pytest.mark.parametrize("token", [TOKEN, "OPENSESAME2024", "qWeRtYuIoPaSdF"])
def test_format_url_omits_literal_token(url, token):
    url = url.replace(TOKEN, token)
    assert "h.org" in format_url(url) and token not in format_url(url) + get_safe_file_name(url)
    assert token not in Secrets.from_request([url]).redact_message(f"refused {url}")


def test_from_request_ignores_ordinary_names_and_filters(monkeypatch):
    assert format_url("https://h.org/beds.csv?x=1") == "https://h.org/beds.csv"
    assert (
        get_safe_file_name("https://h.org/v3/AU_NSW-covid19_2024.csv.gz")
        == "AU_NSW-covid19_2024.csv.gz"
    )
    public = "https://h.org/covid19-forecast-hub/main/time-series.parquet?local_authority=E09000033"
    assert not Secrets.from_request([public], {"Accept": "application/vnd.sdmx.data+csv"}).variants
    for value in ("2024", "20240101", "2024-01-01T00:00:00", "Sunnybrook", "New York", "Ward 7"):
        monkeypatch.setenv("KEY", value)
        assert not Secrets.from_request(["https://h.org/a?from=${KEY}"]).high_entropy
