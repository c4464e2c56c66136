"""Holiday effects and yearly seasonality in the daily series of one metric.

    effect = prior from the weekday pattern + Σ groups (common effect + location's deviation)

The prior treats a holiday as partly a weekend day, and the next day as partly a Monday. Groups of
regressors then correct it: all holidays pooled, each named holiday with its adjacent days, the days
from Advent to Epiphany, and yearly harmonics. They are fitted to the weighted mean of the
locations first, and then to each location's deviation from it.
"""

from collections.abc import Sequence

import numpy as np

from wardcast.core.time_index import DAY, Dates, to_days
from wardcast.models.contract import Bools, Floats, Ints
from wardcast.models.numerics.masked_statistics import interpolate_gaps
from wardcast.models.preprocess.calendar.holiday_dates import Holidays, to_weekdays
from wardcast.models.preprocess.calendar.regression import (
    EPSILON,
    MIN_NOISE,
    EffectGroup,
    apply_cosine_transform,
    fit_shrunk_effects,
    is_covered,
)

# Prior similarity of a holiday to a weekend day, of its eve to a Friday, and of the next day to a
# Monday.
WEEKEND_SIMILARITY = (0.7, 0.3, 0.5)
# The prior dip in a level at Christmas, as a multiple of the weekend dip, by days from 25 December.
CHRISTMAS_DIP = {-8: 0, -4: 0.4, -1: 2.0, 0: 2.0, 2: 1.0, 6: 0.7, 9: 0}
CHRISTMAS_OFFSETS = np.arange(-12, 20)
LAGS = np.arange(-2, 4)
# Kernels over `LAGS`: the days before a holiday, the day after it, and a persistent effect.
LAG_KERNELS = np.array([[0.5, 1, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0], [0, 0.3, 1, 1, 0.7, 0.4]])
YEARLY_HARMONICS = 16
# In days: the Julian year, which is exact from 1901 to 2099.
FOURIER_PERIOD = 365.25
# The prior standard deviation of each group's effects, on the log scale.
POOLED_SCALE, NAMED_SCALE, LAGGED_SCALE = 0.03, 0.025, 0.015
CHRISTMAS_SCALE, YEARLY_SCALE = 0.015, 0.02
# Multiplies the prior scales when the country is unknown and the holidays are a default set.
NO_COUNTRY_FACTOR = 0.3
# The prior scale of a location's deviation, relative to the common effect.
LOCATION_FACTOR = 0.3
# With fewer days, an effect cannot be separated from changes in the level.
MIN_DAYS = 14


def _build_weekend_contrasts(weekly: Floats, dates: Dates, holidays: Holidays) -> Floats:
    """Return (3, S, T + H) offsets that turn holidays, eves and next days into a weekend's."""
    weekday = to_weekdays(dates)
    is_weekend = np.isin(weekday, holidays.weekend)

    def is_day_off(lag: int) -> Bools:
        is_weekend_day = np.isin(to_weekdays(dates + lag * DAY), holidays.weekend)
        return np.asarray(is_weekend_day | np.isin(dates + lag * DAY, holidays.days_off))

    is_working = ~is_day_off(0)
    first = next(day for day in holidays.weekend if (day - 1) % 7 not in holidays.weekend)
    cases = (
        (~is_working & ~is_weekend, holidays.weekend),
        (is_working & is_day_off(1), [first - 1]),
        (is_working & is_day_off(-1), [first + len(holidays.weekend)]),
    )
    contrasts = np.zeros((3, *weekly.shape))
    for result, (is_case, targets) in zip(contrasts, cases, strict=True):
        indices = np.flatnonzero(is_case)
        result[:, indices] = (
            _average_weekday_effects(weekly, weekday, indices, targets) - weekly[:, indices]
        )
    return contrasts


def _average_weekday_effects(
    weekly: Floats, weekday: Ints, indices: Ints, targets: Sequence[int]
) -> Floats:
    """Return the (S, N) mean effect of the weekdays `targets` in the weeks around `indices`."""
    start = np.clip(indices - 3, 0, len(weekday) - 7)
    effects = [weekly[:, start + (target - weekday[start]) % 7] for target in targets]
    return np.asarray(np.mean(effects, axis=0))


def estimate_holiday_effects(
    z: Floats, is_valid: Bools, weekly: Floats, dates: Dates, holidays: Holidays, is_level: bool
) -> tuple[Floats, Floats]:
    """Return one metric's (S, T + H) holiday plus yearly effects, and the yearly ones alone.

    Args:
        z: (S, T) log values with gaps interpolated.
        is_valid: (S, T) mask of the days to fit.
        weekly: (S, T + H) weekday effects.
        dates: (T + H,) dates.
        holidays: The holidays that span `dates`.
        is_level: Whether the metric is a level, which has a prior dip at Christmas.
    """
    length = z.shape[1]
    contrasts = _build_weekend_contrasts(weekly, dates, holidays)
    has_country = holidays.observes_christmas is not None
    prior = np.tensordot(np.multiply(WEEKEND_SIMILARITY, has_country), contrasts, 1)
    dip = np.zeros(weekly.shape)
    if holidays.observes_christmas is not False:
        depth = np.interp(_to_christmas_offset(dates), [*CHRISTMAS_DIP], [*CHRISTMAS_DIP.values()])
        indices = np.flatnonzero(depth)
        weekend = _average_weekday_effects(weekly, to_weekdays(dates), indices, holidays.weekend)
        dip[:, indices] = np.minimum(weekend, 0) * depth[indices] * is_level
        prior += has_country * dip
    is_any_valid = np.asarray(is_valid.any(axis=0))
    if is_covered(is_any_valid).sum() < MIN_DAYS:
        return prior, np.zeros(prior.shape)

    residual = interpolate_gaps(z - (weekly + prior)[:, :length], is_valid)
    covered = is_covered(is_valid)
    has_change = covered[:, 1:] & covered[:, :-1]
    changes = np.diff(residual) * has_change
    noise = np.sqrt((changes**2).sum(axis=1) / (has_change.sum(axis=1) + EPSILON) + MIN_NOISE**2)
    # Bound the weights so that one low-noise location cannot dominate.
    weights = 1 / (noise**2 + np.median(noise) ** 2) * changes.any(axis=1) + EPSILON
    common = weights @ changes / (weights @ has_change + EPSILON)

    shapes = np.concatenate([contrasts, dip[None]])
    scale = 1 if has_country else NO_COUNTRY_FACTOR
    mean_shapes = weights @ shapes / weights.sum()
    groups = [EffectGroup(mean_shapes[:3], 0.4 * scale), EffectGroup(mean_shapes[3:], 1.0 * scale)]
    groups += _build_holiday_groups(dates, holidays, is_any_valid)
    yearly = _build_yearly_groups(dates, is_any_valid)
    groups += yearly
    columns = np.concatenate([group.columns for group in groups])
    x = apply_cosine_transform(columns[:, :length], is_any_valid)
    y = apply_cosine_transform(np.r_[0, common.cumsum()][None], is_any_valid)
    [slopes] = fit_shrunk_effects(y, x, groups)
    effects = prior + np.tensordot(slopes[:4], shapes, 1) + slopes[4:] @ columns[4:]
    split = len(columns) - sum(len(group.columns) for group in yearly)
    parts = np.array([slopes[4:split] @ columns[4:split], slopes[split:] @ columns[split:]])
    if len(z) == 1:
        return effects, parts[1:]

    # Each location has a loading on the common effects, and effects of its own.
    groups = [EffectGroup(part[None], LOCATION_FACTOR) for part in parts] + [
        EffectGroup(group.columns, LOCATION_FACTOR * group.prior_scale, group.max_scale)
        for group in groups[2:]
    ]
    x = np.concatenate([apply_cosine_transform(parts[:, :length], is_any_valid), x[4:]])
    # Scale the locations to equal noise, so that they can share one regression.
    noise_scale = np.maximum(noise / np.median(noise), 0.2)[:, None]
    local = np.diff(interpolate_gaps(z - (weekly + effects)[:, :length], is_valid)) * has_change
    local -= weights @ local / (weights @ has_change + EPSILON)
    local = np.pad((local * has_change).cumsum(axis=1), ((0, 0), (1, 0))) / noise_scale
    slopes = (
        fit_shrunk_effects(apply_cosine_transform(local, is_any_valid), x, groups) * noise_scale
    )
    # Two loadings replace the first four columns, so the yearly slopes start at `split` - 2.
    season = (1 + slopes[:, [1]]) * parts[1] + slopes[:, split - 2 :] @ columns[split:]
    return effects + slopes @ np.concatenate([parts, columns[4:]]), season


def _to_christmas_offset(dates: Dates) -> Floats:
    """Return the signed days from the nearest 25 December to each of `dates`."""
    new_year = to_days((dates + 182 * DAY).astype("datetime64[Y]"))
    return np.asarray((dates - new_year).astype(float) + 7)


def _build_holiday_groups(dates: Dates, holidays: Holidays, is_valid: Bools) -> list[EffectGroup]:
    scale = NO_COUNTRY_FACTOR if holidays.observes_christmas is None else 1

    def build_group(columns: list[Floats] | list[Bools], prior_scale: float) -> EffectGroup:
        """Group `columns`, dropping those never observed, which are unidentifiable."""
        stacked = np.array(columns, dtype=float).reshape(-1, len(dates))
        return EffectGroup(
            stacked[stacked[:, : len(is_valid)] @ is_valid != 0], prior_scale * scale
        )

    def build_lags(days_off: Dates) -> Floats:
        padded = dates[0] + np.arange(-LAGS[-1], len(dates) - LAGS[0]) * DAY
        indicator = np.isin(padded, days_off)
        shifted = [indicator[LAGS[-1] - lag :][: len(dates)] for lag in LAGS]
        return np.array(shifted, dtype=float)

    is_weekend = np.isin(to_weekdays(holidays.days_off), holidays.weekend)
    on_weekday = build_lags(holidays.days_off[~is_weekend])
    on_weekend = build_lags(holidays.days_off[is_weekend])
    decay = 0.7 ** np.abs(LAGS)[:, None]
    is_day = LAGS == 0
    named = [build_lags(days_off) for days_off in holidays.dates_by_name.values()]
    # A bridge day is a working day between two days off, such as a Friday after a holiday.
    weekmask = [day not in holidays.weekend for day in range(7)]
    before, today, after = (
        np.is_busday(dates + lag * DAY, weekmask, holidays.days_off) for lag in (-1, 0, 1)
    )
    groups = [
        build_group(
            [*(on_weekday * decay), on_weekend[is_day][0], today & ~before & ~after], POOLED_SCALE
        ),
        build_group([each[is_day][0] for each in named], NAMED_SCALE),
        build_group([column for each in named for column in LAG_KERNELS @ each], LAGGED_SCALE),
    ]
    if holidays.observes_christmas is not False:
        gap = _to_christmas_offset(dates) - CHRISTMAS_OFFSETS[:, None]
        tent_basis = np.maximum(1 - np.abs(gap[4:-4:2]) / 5, 0)
        single_days = gap[(CHRISTMAS_OFFSETS >= -3) & (CHRISTMAS_OFFSETS <= 9)] == 0
        groups += [build_group(list(basis), CHRISTMAS_SCALE) for basis in (tent_basis, single_days)]
    return groups


def _build_yearly_groups(dates: Dates, is_valid: Bools) -> list[EffectGroup]:
    """Return Fourier terms for the year, or none if the observations span less than a year."""
    valid = np.flatnonzero(is_valid)
    years = (valid[-1] - valid[0]) / FOURIER_PERIOD
    if years < 1:
        return []
    harmonics = np.arange(1, YEARLY_HARMONICS + 1)[:, None]
    angles = 2 * np.pi * harmonics * dates.astype(float) / FOURIER_PERIOD
    fourier = np.stack([np.cos(angles), np.sin(angles)], axis=1) / harmonics[..., None]
    # Cap the scale so that one or two epidemic waves are not fitted as seasonality.
    max_scale = YEARLY_SCALE * max(years - 1, 1) * 1.5
    return [
        EffectGroup(part.reshape(-1, len(dates)), YEARLY_SCALE, max_scale)
        for part in (fourier[:3], fourier[3:])
    ]
