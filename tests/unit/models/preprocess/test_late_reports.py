from dataclasses import replace

import numpy as np
import pytest

from support.common import make_panel, make_series_set
from wardcast.models.preprocess.late_reports import correct_late_reports
from wardcast.models.preprocess.pipeline import prepare_panel


def make_late_panel(shares, kind="flow", versions=12, length=30):
    """Return weekly series of 1000 whose latest value in each version is scaled by `shares`."""
    shares = np.asarray(shares)
    snapshots = np.full((versions + 1, len(shares), length), 1000.0)
    for age, version in enumerate(snapshots):
        version[:, length - age :] = np.nan
        version[:, length - age - 1] *= shares
    return replace(
        make_panel(make_series_set(snapshots[0], "week", kind=kind), 2), vintages=snapshots[1:]
    )


def test_correction_scales_latest_value_by_typical_revision():
    correction = correct_late_reports(make_late_panel([0.8]))
    assert correction.values[0, -3:] == pytest.approx([1000, 1000, 1000])
    assert correction.factors[0, 0] == pytest.approx(1.25)
    assert correction.revision_error[0] == pytest.approx(0, abs=1e-9)


def test_correction_shrinks_location_toward_metric_mean():
    prompt, late = correct_late_reports(make_late_panel([1.0, 0.8])).factors[:, 0]
    assert 1 < prompt < 1.03
    assert 1.22 < late < 1.25


def replace_vintage_values(panel, *changes):
    """Set the latest value of a version for each (version, row, value) in `changes`."""
    vintages = panel.vintages.copy()
    for version, row, value in changes:
        vintages[version, row, -2 - version] = value
    return replace(panel, vintages=vintages)


@pytest.mark.parametrize("versions", [1, 2, 12])
@pytest.mark.parametrize("typo", [10, 500, 3000, 10_000])
def test_correction_ignores_corrected_typo(versions, typo):
    correction = correct_late_reports(
        replace_vintage_values(make_late_panel([1.0, 1.0], versions=versions), (0, 0, typo))
    )
    assert (correction.factors == 1).all() and not correction.revision_error.any()


def test_sporadic_revisions_increase_revision_error():
    correction = correct_late_reports(
        replace_vintage_values(make_late_panel([1.0]), (0, 0, 500), (5, 0, 500))
    )
    assert correction.factors[0, 0] < 1.1 and correction.revision_error[0] > 0.1
    misses, _ = correction.sample_residuals(200, np.random.default_rng(0))
    assert misses[:, 0].max() > 0.5


@pytest.mark.parametrize("unit", [0.001, 0.9, 2, 1000])
@pytest.mark.parametrize("share", [1.0, 0.8])
def test_correction_ignores_rescaled_versions(unit, share):
    panel = make_late_panel([share])
    correction = correct_late_reports(replace(panel, vintages=panel.vintages * unit))
    assert correction.factors[0, :2] == pytest.approx([1 / share, 1])


def test_correction_factor_is_bounded():
    assert correct_late_reports(make_late_panel([0.15])).factors[0, 0] == pytest.approx(4)


def test_late_reports_setting_is_prior_that_revisions_outweigh():
    def compute_factors(versions):
        panel = make_late_panel([1.0], versions=versions)
        return correct_late_reports(replace(panel, late_reports={"beds": (0.8, 0.95)})).factors[0]

    assert compute_factors(0)[:3] == pytest.approx([1 / 0.8, 1 / 0.95, 1])
    assert (
        compute_factors(0)[0] > compute_factors(3)[0] > compute_factors(20)[0]
        and compute_factors(20)[0] < 1.05
    )


def test_correction_skips_index_and_series_without_versions():
    for panel in make_late_panel([0.8], kind="index"), make_panel(make_series_set([3, 4, 5]), 2):
        np.testing.assert_array_equal(correct_late_reports(panel).values, panel.series.values)


def test_zero_after_corrected_small_counts_is_not_closure():
    series = make_series_set([30] * 20 + [9, 4, 3, 3, 1, 0], "week", kind="flow")
    prepared = prepare_panel(make_panel(series, 2, late_reports={"beds": (0.9, 0.97, 0.99)}))
    assert not prepared.logs.closures.notes


def test_correction_learns_from_one_version_if_several_locations_agree():
    assert correct_late_reports(make_late_panel([0.8, 0.8, 0.8], versions=1)).factors[
        :, 0
    ] == pytest.approx(1.25)
    assert correct_late_reports(make_late_panel([0.8, 1.0, 1.0], versions=1)).factors[
        :, 0
    ] == pytest.approx(1)
