"""The Open-Meteo presets, against a loopback server with simulated weather in its layout."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import numpy as np
import polars as pl
import pytest

from support.harness import SOURCE, to_date
from wardcast.settings.source import Source, load_presets

pytestmark = pytest.mark.usefixtures("without_rendering")

TEMPERATURES = np.random.default_rng(0).normal(5, 5, 400).round(1)
COORDINATES = {"latitude": 53.8, "longitude": -1.55}


def to_loopback_urls(preset, web):
    urls = load_presets()[preset]["url"]
    return [f"{web.url}{urlsplit(url).path}?{urlsplit(url).query}" for url in urls]


def encode_days(numbers, error=0):
    daily = {
        "time": [str(to_date(number)) for number in numbers],
        "temperature_2m_max": (TEMPERATURES[numbers] + error).round(1).tolist(),
        "precipitation_sum": [None if number == 7 else number % 3 * 1.5 for number in numbers],
    }
    units = {"time": "iso8601", "temperature_2m_max": "°C", "precipitation_sum": "mm"}
    return json.dumps(
        COORDINATES | {"timezone": "GMT", "daily_units": units, "daily": daily}
    ).encode()


def test_backtest_sees_stored_forecast_or_flags_observations(project, web):
    weather = COORDINATES | {"preset": "open-meteo", "url": to_loopback_urls("open-meteo", web)}
    job = {"drivers": ["max_temperature"], "models": ["damped_trend"]}
    project.configure(job=job, sources={"beds": SOURCE, "weather": weather})
    dates = [to_date(number) for number in range(301)]
    beds = (100 - 2 * TEMPERATURES[:301]).round()
    project.write(pl.DataFrame({"date": dates, "ward": "A", "beds": beds}))
    web.routes["/v1/archive"] = encode_days(range(280))
    # The first forecast is 6 degrees too warm, and the second corrects it.
    for today, error in ((298, 6), (300, 0)):
        numbers = np.arange(today - 45, today + 16)
        web.routes["/v1/forecast"] = encode_days(numbers.tolist(), error * (numbers > today))
        project.run(today)
    assert parse_qs(urlsplit(web.requests[0][0]).query)["latitude"] == ["53.8"]
    assert project.command("backtest", "--from", to_date(291), "--to", to_date(298)).code == 0

    query = """select flag, error from forecast_errors join forecasts
        using (mode, model, as_of, target_date) where mode = 'backtest' and model = 'damped_trend'
        and as_of = ? and target_date = as_of + 1"""
    [(flag, error)] = project.sql(query, to_date(291))
    assert "saw later values" in flag and abs(error) < 4
    [(flag, error)] = project.sql(query, to_date(298))
    assert flag is None and error == pytest.approx(-12, abs=4)


def test_hourly_preset_reads_utc_hours_into_the_future(project, web):
    now = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    for path, offsets in (("archive", range(-96, -48)), ("forecast", range(-60, 48))):
        hourly = {
            "time": [f"{now + timedelta(hours=offset):%Y-%m-%dT%H:%M}" for offset in offsets],
            "temperature_2m": [offset / 10 for offset in offsets],
        }
        web.routes[f"/v1/{path}"] = json.dumps(COORDINATES | {"hourly": hourly}).encode()
    preset = "open-meteo-hourly"
    weather = COORDINATES | {"preset": preset, "url": to_loopback_urls(preset, web)}
    project.configure(sources={"weather": weather}, jobs={}, service={"time_zone": "Asia/Tokyo"})
    project.run(None)
    assert project.one("select count(*) from observations") == 144
    assert project.one('select value from observations where "time" = ?', now) == 0


def test_preset_needs_coordinates():
    with pytest.raises(ValueError, match="set latitude and longitude"):
        Source(preset="open-meteo")
