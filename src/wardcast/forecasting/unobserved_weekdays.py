"""Find the weekdays on which a series never has a value, such as a day unit's weekends."""

from calendar import day_name

import numpy as np

from wardcast.models.contract import Bools, Panel
from wardcast.models.preprocess.calendar.holiday_dates import to_weekdays

# A weekday counts as unobserved only in a series that spans at least this many days.
MIN_SPAN_DAYS = 21


def find_unobserved_weekdays(panel: Panel) -> tuple[Bools, dict[int, str]]:
    """Return the (S, H) mask of the steps of `panel` on unobserved weekdays, and a flag by row.

    Flows are not masked, because they are forecast as 0 there. For other kinds the location may be
    closed or merely unreported, so no number is safe to show.
    """
    series, is_requested = panel.series, np.arange(panel.max_steps) < panel.steps[:, None]
    if series.frequency != "day":
        return is_requested & False, {}
    is_observed, weekday = np.isfinite(series.values), to_weekdays(series.dates)
    is_absent = np.column_stack([~is_observed[:, weekday == day].any(axis=1) for day in range(7)])
    is_long = series.last - is_observed.argmax(axis=1) >= MIN_SPAN_DAYS
    is_absent &= (is_long & (np.array(series.kinds) != "flow"))[:, None]
    mask = np.take_along_axis(is_absent, to_weekdays(panel.target_dates), axis=1) & is_requested
    notes = {}
    for row in np.flatnonzero(mask.any(axis=1)).tolist():
        weekday_names = ", ".join(
            f"{day_name[day]}s" for day in np.flatnonzero(is_absent[row]).tolist()
        )
        if (mask[row] == is_requested[row]).all():
            mask[row], notes[row] = (
                False,
                f"it never has a value on {weekday_names}, so these are guesses",
            )
        else:
            notes[row] = f"it never has a value on {weekday_names}, which are not forecast"
    return mask, notes
