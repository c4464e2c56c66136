"""Simulated exports give the true counts, or a refusal that names the cause."""

import pytest

from support.export_property import check_export

BATCH_SIZE, BATCH_COUNT = 20, 10


@pytest.mark.parametrize("batch", range(BATCH_COUNT))
def test_export_gives_true_counts_or_named_refusal(batch):
    outcomes = [check_export(batch * BATCH_SIZE + index) for index in range(BATCH_SIZE)]
    assert [each for each in outcomes if each.violation] == []
    assert sum(each.checked_count > 0 for each in outcomes) >= BATCH_SIZE / 2


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(5650, id="short_stays_before_first_discharge"),
        pytest.param(5756, id="short_stays_before_first_discharge_dates_only"),
        pytest.param(6145, id="closed_ward_with_one_patient"),
        pytest.param(5505, id="discharged_only_before_missing_extract"),
        *(pytest.param(seed, id=f"unknown_headers_{seed}") for seed in (5376, 5484, 5917, 5943)),
        pytest.param(6436, id="losses_clustered_before_missing_extract"),
        pytest.param(6786, id="discharged_only_with_long_tail"),
        pytest.param(9800, id="late_first_discharge_by_chance"),
        pytest.param(9130, id="losses_at_ends_of_appended_extracts"),
        pytest.param(798, id="omitted_stays_at_renamed_ward"),
        pytest.param(3710, id="long_open_stay_among_ward_moves"),
        pytest.param(2861, id="long_open_stay_with_max_open_days"),
        *(pytest.param(seed, id=f"few_earlier_patients_{seed}") for seed in (455, 6444)),
        pytest.param(11836, id="several_long_open_stays"),
        pytest.param(10731, id="open_stays_before_missing_appended_extract"),
        pytest.param(10233, id="appended_hourly_windows_of_discharged_patients"),
        pytest.param(10882, id="discharged_only_after_empty_night"),
        pytest.param(11906, id="discharged_only_with_lost_discharges"),
        pytest.param(12938, id="finished_stays_with_birth_dates"),
        *(pytest.param(seed, id=f"long_lost_stays_{seed}") for seed in (10511, 20277)),
        *(pytest.param(seed, id=f"small_ward_long_tail_{seed}") for seed in (10637, 10892)),
    ],
)
def test_regression_export_gives_true_counts(seed):
    outcome = check_export(seed)
    assert (outcome.violation, outcome.refusal) == (None, None)
    assert outcome.checked_count > 0


@pytest.mark.parametrize(
    ("seed", "expected_message"),
    [
        *((seed, "list of current inpatients") for seed in (1595, 2967, 5990, 6215, 7246)),
        (10275, "still in"),
        (8946, "repeat another row"),
        (7385, "same patients"),
        *((seed, "no long stay continues") for seed in (2797, 3791)),
        *((seed, "only its own admissions") for seed in (5053, 5634, 6027)),
    ],
)
def test_regression_export_gives_named_refusal(seed, expected_message):
    outcome = check_export(seed)
    assert outcome.violation is None
    assert expected_message in (outcome.refusal or "")


def test_finished_stays_with_ages_and_unknown_headers_are_not_taken_for_counts():
    assert check_export(3451).violation is None
