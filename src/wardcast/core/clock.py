"""Conversion between UTC instants and naive local times, as datetime64[s] arrays."""

from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import numpy.typing as npt

SECONDS_PER_DAY = 86_400


def to_local_times(instants: Any, time_zone: str) -> npt.NDArray[np.datetime64]:
    """Return what the clocks of `time_zone` showed at each UTC instant."""
    seconds = _to_seconds(instants)
    return _from_seconds(seconds + _find_offsets(seconds, time_zone))


def to_utc_instants(local_times: Any, time_zone: str) -> npt.NDArray[np.datetime64]:
    """Return the UTC instant of each local time in `time_zone`.

    A time that occurs twice gives its first occurrence. A time that the clocks skip is read with
    the offset from before the change.
    """
    seconds = _to_seconds(local_times)
    before, after = (_find_offsets(seconds + days * SECONDS_PER_DAY, time_zone) for days in (-1, 1))
    is_after = (_find_offsets(seconds - before, time_zone) != before) & (
        _find_offsets(seconds - after, time_zone) == after
    )
    return _from_seconds(seconds - np.where(is_after, after, before))


def _to_seconds(times: Any) -> npt.NDArray[np.int64]:
    return np.asarray(times, dtype="datetime64[s]").astype(np.int64)


def _from_seconds(seconds: Any) -> npt.NDArray[np.datetime64]:
    return np.asarray(seconds).astype("datetime64[s]")


def _find_offsets(seconds: npt.NDArray[np.int64], time_zone: str) -> npt.NDArray[np.int64]:
    """Return the UTC offset in seconds at each POSIX time."""
    if time_zone == "UTC":
        return np.zeros_like(seconds)
    days, indices = np.unique(seconds // SECONDS_PER_DAY, return_inverse=True)
    table = np.array([_find_transition(day, time_zone) for day in days.tolist()], dtype=np.int64)
    transition, before, after = table.reshape(-1, 3).T[:, indices.reshape(np.shape(seconds))]
    return np.asarray(np.where(seconds < transition, before, after))


@cache
def _find_transition(day: int, time_zone: str) -> tuple[int, int, int]:
    """Return the POSIX time of any clock change in a UTC day, and the offsets before and after."""
    zone = ZoneInfo(time_zone)

    def read_offset(second: int) -> int:
        offset = datetime.fromtimestamp(second, zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    start, end = day * SECONDS_PER_DAY, (day + 1) * SECONDS_PER_DAY
    before, after = read_offset(start), read_offset(end)
    return next(s for s in range(start, end + 1, 60) if read_offset(s) == after), before, after
