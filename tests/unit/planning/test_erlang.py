import numpy as np
import pytest

from wardcast.planning.erlang import compute_service_level, find_min_servers

# 100 arrivals in 30 minutes, 3 minutes each, and a target wait of 20 seconds.
LOAD, WAIT_RATIO = 10.0, 20 / 180


def test_erlang_c_matches_the_reference_values():
    assert find_min_servers(np.array([LOAD]), WAIT_RATIO, 0.8).tolist() == [14]
    assert 1 - compute_service_level(14, LOAD, 0) == pytest.approx(0.1741319336, abs=1e-10)
    assert compute_service_level(14, LOAD, WAIT_RATIO) == pytest.approx(0.8883500192, abs=1e-10)


@pytest.mark.parametrize("servers", [0, 9, 10])
def test_service_level_is_zero_without_more_servers_than_the_load(servers):
    assert compute_service_level(servers, LOAD, WAIT_RATIO) == 0


def test_find_min_servers_handles_no_load_and_a_load_of_500():
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        none, many = find_min_servers(np.array([0.0, 500.0]), WAIT_RATIO, 0.8)
    assert none == 0 and 500 < many < 520
    assert compute_service_level(int(many) - 1, 500, WAIT_RATIO) < 0.8
    assert compute_service_level(int(many), 500, WAIT_RATIO) >= 0.8
