from dataclasses import replace

import numpy as np
import pytest

from support.common import make_panel, make_series_set
from wardcast.models.preprocess.pipeline import prepare_panel

LOCATION_COUNT, LENGTH, VERSION_COUNT = 12, 60, 12


def make_revised_panel(latest_factors, is_revised=True):
    """Return weekly series near 1,000 whose latest values are scaled by `latest_factors`.

    If `is_revised`, one in five first reports was 10% to 50% short.
    """
    rng = np.random.default_rng(0)
    common = rng.normal(0, 0.15, LENGTH).cumsum()
    values = (1000 * np.exp(common + rng.normal(0, 0.02, (LOCATION_COUNT, LENGTH)))).round()
    vintages = np.tile(values, (VERSION_COUNT, 1, 1))
    for age, version in enumerate(vintages, 1):
        version[:, LENGTH - age :] = np.nan
        is_short = is_revised * (rng.random(LOCATION_COUNT) < 0.2)
        version[:, LENGTH - age - 1] *= 1 - is_short * rng.uniform(0.1, 0.5, LOCATION_COUNT)
    values[:, -1] *= latest_factors
    return replace(make_panel(make_series_set(values.round(), "week"), 2), vintages=vintages)


def measure_shifts(panel):
    """Return the log amounts by which the nowcast moves each series' latest value."""
    prepared = prepare_panel(panel)
    return (prepared.z - prepared.logs.z + prepared.effects.values[:, :LENGTH])[:, -1]


def test_isolated_fall_is_read_as_incomplete_report():
    shifts = measure_shifts(make_revised_panel([0.6] + [1.0] * (LOCATION_COUNT - 1)))
    assert 0.3 < shifts[0] < -np.log(0.6)
    # The other reports look complete, which cancels part of their average correction.
    assert (shifts[1:] > -0.15).all() and (shifts[1:] < 0.01).all()


def test_fall_at_all_locations_is_not_read_as_incomplete_report():
    assert measure_shifts(make_revised_panel(0.6)).max() < 0.05


@pytest.mark.parametrize("factor", [0.6, 1.6])
def test_source_without_revisions_is_unchanged(factor):
    factors = [factor] + [1.0] * (LOCATION_COUNT - 1)
    assert measure_shifts(make_revised_panel(factors, is_revised=False)) == pytest.approx(0)


def test_value_after_gap_is_unchanged():
    panel = make_revised_panel([0.6] + [1.0] * (LOCATION_COUNT - 1))
    values = panel.series.values.copy()
    values[0, -2] = np.nan
    panel = replace(panel, series=replace(panel.series, values=values))
    assert measure_shifts(panel)[0] == pytest.approx(0)
