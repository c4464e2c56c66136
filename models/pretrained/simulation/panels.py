"""Simulated training panels: demand, then patient counts, then reporting errors.

A panel has a chain of three metrics at each location. The first is a leading indicator, such as
emergency visits, which is sometimes useless. The second is admissions or a census. The third is the
census of the same admissions, or a smaller service that lags them, such as intensive care.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wardcast.core.time_index import DAYS_PER_YEAR, PERIODS, Frequency
from wardcast.models.numerics.masked_statistics import interpolate_gaps
from wardcast.models.pretrained.reference_paths import LogSeries
from wardcast.models.pretrained.simulation import demand
from wardcast.models.pretrained.simulation.sampler import Array, Sampler, apply_ar1_filter

type DemandModel = Callable[[Sampler], Array]
FAMILIES: tuple[DemandModel, ...] = (
    demand.simulate_routine_demand,
    demand.simulate_oscillating_epidemic,
    demand.simulate_recurring_epidemic,
    demand.simulate_seasonal_epidemic,
)
# Periods discarded while the census reaches equilibrium.
WARM_UP = 20
METRIC_COUNT = 3
# The job of each metric, in each way of grouping them; and the probability of each way.
GROUPINGS = np.array([[0, 1, 2], [0, 1, 1], [0, 0, 2], [0, 0, 0]])
DAILY_GROUPING_SHARES, GROUPING_SHARES = (0.25, 0.5, 0.1, 0.15), (0.4, 0.1, 0.45, 0.05)
# The probability that each metric is reported together with the second.
SHARED_REPORT_SHARES = (0.25, 1.0, 0.6)


def simulate_panels(
    rng: np.random.Generator, frequency: Frequency, family: DemandModel, shape: tuple[int, int, int]
) -> LogSeries:
    """Return `METRIC_COUNT` simulated series per panel and location.

    Args:
        rng: The source of randomness.
        frequency: The frequency of the series.
        family: The demand model, one of `FAMILIES`.
        shape: The numbers of periods, panels and locations.
    """
    length, panels, locations = shape
    period = PERIODS[frequency].mean_days
    start = rng.uniform(0, DAYS_PER_YEAR, (panels, 1))
    day = start + period * np.arange(length + WARM_UP)[:, None, None]
    sampler = Sampler(rng, (length + WARM_UP, panels, locations), period, day.astype(np.float32))
    is_epidemic = family is not demand.simulate_routine_demand
    observes_christmas = sampler.draw_bernoulli(0.85)
    rate = family(sampler)
    if is_epidemic:
        # The amplitude of the waves drifts over the years.
        rate -= rate.mean(axis=0)
        scale = sampler.draw_uniform(0, 0.3)
        rate *= np.exp(scale * np.tanh(sampler.draw_ar2(sampler.draw_log_uniform(200, 600), 0.9)))
    if frequency == "week":
        christmas = (
            demand.simulate_christmas_transmission if is_epidemic else demand.simulate_christmas_dip
        )
        rate += christmas(sampler) * (observes_christmas & sampler.draw_bernoulli(0.8))
    counts, is_flow = _simulate_patients(sampler, rate - rate.mean(axis=0), is_epidemic)
    are_counts = sampler.draw_bernoulli(0.8)
    is_count = [are_counts & sampler.draw_bernoulli(0.7), are_counts, are_counts]
    # Metrics that come from one report share its seed, and so its gaps and errors.
    seeds = rng.integers(2**32, size=METRIC_COUNT)
    seeds[rng.random(METRIC_COUNT) < SHARED_REPORT_SHARES] = seeds[1]
    reporters = (replace(sampler, generator=np.random.default_rng(seed)) for seed in seeds)
    reports = [
        _simulate_reporting(reporter, values, is_integer, is_epidemic)
        for reporter, values, is_integer in zip(reporters, counts, is_count, strict=True)
    ]

    def flatten_series(*values: Array) -> Array:
        """Flatten one (P, G) array, or one per metric, to (S,)."""
        return np.broadcast_to(np.array(values), (METRIC_COUNT, panels, locations)).ravel()

    z, is_valid = (
        np.stack(part, axis=1)[WARM_UP:].reshape(length, -1).T.copy()
        for part in zip(*reports, strict=True)
    )
    is_valid[:, 0] |= ~is_valid.any(axis=1)
    panel, location = np.indices((panels, locations))
    location += locations * panel
    shares = DAILY_GROUPING_SHARES if frequency == "day" else GROUPING_SHARES
    jobs = rng.choice(GROUPINGS, panels, p=shares).T[..., None]
    return LogSeries(
        frequency,
        interpolate_gaps(z.astype(np.float64), is_valid),
        is_valid,
        metric=flatten_series(*(panel + panels * index for index in range(METRIC_COUNT))),
        location=flatten_series(*(location + panels * locations * jobs)),
        is_count=flatten_series(*is_count),
        is_flow=flatten_series(*is_flow),
        is_cumulative=flatten_series(*(flow & sampler.draw_bernoulli(0.1) for flow in is_flow)),
        first_day=flatten_series(day[WARM_UP]),
        observes_christmas=flatten_series(observes_christmas),
    )


def _simulate_patients(
    rng: Sampler, rate: Array, is_epidemic: bool
) -> tuple[list[Array], list[Array]]:
    """Return each metric's counts, and for each panel whether they are flows."""
    size = rng.draw_log_uniform(1.5, 500) * rng.period_days**0.5
    size = size * rng.draw_log_normal(1) ** rng.draw_uniform(0.3, 1.4)
    if is_epidemic:
        size *= np.where(rng.draw_bernoulli(0.5), 2, 1)
    else:
        size *= np.where(rng.draw_bernoulli(0.15), 100, 1)
    indicator = _simulate_indicator(rng, size, rate, is_epidemic)
    rate = _delay_rate(rng, rate, rng.draw_log_uniform(1.5, 7) * is_epidemic)
    first = _simulate_arrivals(rng, size * np.exp(rate), is_epidemic)
    if not is_epidemic:
        # A steady share of the arrivals is admitted.
        share = np.minimum(size / np.maximum(indicator.mean(axis=0), 1), 1)
        first = np.where(rng.draw_bernoulli(0.15), rng.generator.binomial(indicator, share), first)
    is_flow = rng.draw_bernoulli(0.4 if rng.period_days == 1 else 0.75)

    lagged_rate = _delay_rate(rng, rate, rng.draw_log_uniform(0.5, 8))
    lagged_rate *= rng.draw_uniform(0.7 * is_epidemic, 1.1)
    drift = rng.draw_ar1(rng.draw_log_uniform(20, 400), rng.draw_uniform(0.1, 0.8))
    lagged_rate += drift * rng.draw_log_uniform(*((0.05, 0.4) if is_epidemic else (0.01, 0.12)))
    smaller_mean = size * rng.draw_log_uniform(0.03, 0.6) * np.exp(lagged_rate)
    smaller = _simulate_arrivals(rng, smaller_mean, is_epidemic)
    are_same = is_flow & rng.draw_bernoulli(0.4)
    second_is_flow = is_flow & ~are_same & rng.draw_bernoulli(0.8)
    second = np.where(are_same, first, smaller)
    are_flows = [rng.draw_bernoulli(0.5 if rng.period_days == 1 else 0.6), is_flow, second_is_flow]
    counts = [
        np.where(flow, arrivals, _simulate_census(rng, arrivals, is_epidemic))
        for flow, arrivals in zip(are_flows, (indicator, first, second), strict=True)
    ]
    return counts, are_flows


def _delay_rate(rng: Sampler, rate: Array, mean_days: Array) -> Array:
    """Return the log `rate` after an exponential delay of `mean_days`."""
    decay = mean_days / (mean_days + rng.period_days)
    delayed = rate * (1 - decay)
    delayed[0] = rate[0]
    return apply_ar1_filter(delayed, decay)


def _simulate_indicator(rng: Sampler, size: Array, rate: Array, is_epidemic: bool) -> Array:
    """Return arrivals at an earlier stage of care, with a separate drift and elasticity."""
    unrelated = np.roll(rate, 1, axis=1)
    rate = np.where(rng.draw_bernoulli(0.12), unrelated, rate) * rng.draw_uniform(0.75, 1.15)
    drift = rng.draw_ar1(rng.draw_log_uniform(20, 400), rng.draw_uniform(0.1, 0.8))
    rate += drift * rng.draw_log_uniform(*((0.03, 0.25) if is_epidemic else (0.003, 0.05)))
    return _simulate_arrivals(rng, size * rng.draw_log_uniform(1, 8) * np.exp(rate), is_epidemic)


def _simulate_arrivals(rng: Sampler, mean: Array, is_epidemic: bool) -> Array:
    """Return overdispersed Poisson arrivals around `mean`."""
    rate_noise = rng.draw_log_uniform(*((0.01, 0.12) if is_epidemic else (0.004, 0.08)))
    if rng.period_days > 1 and not is_epidemic:
        rate_noise *= 0.4
    clustering = rng.draw_log_uniform(0.1, 1.6 if is_epidemic else 1.0) * rng.draw_log_normal(0.3)
    shocks = rng.draw_shocks(rng.draw_uniform(0, 0.5) ** 2)
    noise = np.sqrt(rate_noise**2 + clustering**2 / (mean + 4)) * shocks
    mean = np.minimum(mean * np.exp(np.clip(noise, -2, 2)), 1e8)
    return np.asarray(rng.generator.poisson(mean))


def _simulate_census(rng: Sampler, arrivals: Array, is_epidemic: bool) -> Array:
    """Return the census of `arrivals` under binomial discharges, damped near capacity."""
    stay = rng.draw_log_uniform(4, 16) if is_epidemic else rng.draw_log_uniform(1.5, 12)
    survival = rng.to_decay(stay * rng.draw_log_normal(0.2))
    shocks = rng.draw_shocks(rng.draw_uniform(0, 0.4)) * rng.draw_log_uniform(0.01, 0.2)
    survival = np.clip(1 - (1 - survival) * (1 + shocks * survival), 0, 1)
    census = arrivals.copy()
    census[0] = arrivals[0] / (1 - survival.mean(axis=0))
    for time in range(1, len(census)):
        census[time] += rng.generator.binomial(census[time - 1], survival[time])
    mean = census.mean(axis=0) + 0.1
    if is_epidemic:
        capacity = mean + rng.draw_uniform(1, 3) * census.std(axis=0)
        diverted = rng.draw_bernoulli(0.15) * rng.draw_uniform(0.3, 0.85)
        return np.asarray((census - diverted * np.maximum(census - capacity, 0)).round())
    ceiling = mean + rng.draw_uniform(-0.5, 1.5) * census.std(axis=0)
    excess = np.maximum(census - ceiling, 0)
    overflow = excess * rng.draw_bernoulli(0.35) * rng.draw_uniform(0.3, 0.85)
    elasticity = np.where(rng.draw_bernoulli(0.4), rng.draw_uniform(0.4, 1), 1)
    return np.asarray((mean + elasticity * (census - overflow - mean)).round())


def _simulate_reporting(
    rng: Sampler, counts: Array, is_count: Array, is_epidemic: bool
) -> tuple[Array, Array]:
    """Return the reported log values, with calendar errors, and the mask of reported periods."""
    is_daily, generator = rng.period_days == 1, rng.generator
    z = np.log1p(counts, dtype=np.float32)
    noise = np.abs(np.diff(z, 2, axis=0)).mean(axis=0) / 2

    def select_locations(share: float) -> Array:
        """Return a (P, G) mask of about `share` of the locations, clustered by panel."""
        return np.asarray(
            generator.random(rng.shape[1:]) < 2 * share * rng.draw_uniform(0, 1) ** 2 * 1.5
        )

    # Intermittent reporting, undetected typos, and changes of definition.
    volatility = np.exp(0.5 * rng.draw_ar1(rng.draw_log_uniform(20, 200), 0.2))
    errors = rng.draw_shocks(0.1) * volatility * select_locations(0.3)
    errors *= rng.draw_log_uniform(0.1, 1)
    is_typo = rng.draw_events(rng.draw_log_uniform(15, 300) * rng.period_days**0.7)
    typos = is_typo * (rng.draw_shocks(0) - 0.4) * select_locations(0.6)
    errors += apply_ar1_filter(typos * rng.draw_log_uniform(1.5, 5), rng.draw_uniform(0, 0.7) ** 2)
    errors = np.clip(errors * noise, -0.9, 0.9)
    if is_epidemic:
        steps = rng.draw_events(rng.draw_log_uniform(150, 2000)) * rng.draw_shocks(0)
        errors += (steps * select_locations(0.5) * rng.draw_log_uniform(0.05, 0.4)).cumsum(axis=0)
        errors -= _simulate_lapses(rng)
    counts = (counts * np.exp(errors)).round()
    if rng.shape[2] > 3:
        counts[..., :1] += counts[..., 1:].sum(axis=2, keepdims=True) * rng.draw_bernoulli(0.5)
        noise = np.abs(np.diff(np.log1p(counts), 2, axis=0)).mean(axis=0) / 2
    counts = np.where(select_locations(0.004), counts[0], counts)

    periods = np.arange(len(z))[:, None, None]
    weekday = (periods + generator.integers(7, size=(rng.shape[1], 1))) % 7
    is_missing = rng.draw_events(rng.draw_log_uniform(8, 200) * rng.period_days)
    is_valid = ~(is_missing & select_locations(0.2))
    if is_daily:
        is_closed = (weekday < rng.draw_uniform(0.5, 2.5)) & select_locations(0.14)
        is_repeated = is_closed & (rng.draw_location_normal() > 0)
        is_valid &= ~is_closed | is_repeated
        # Some locations report once a week, from the start or after a time.
        switch = generator.uniform(-0.5, 1, rng.shape[1:]) * len(z)
        is_weekly = select_locations(0.15 if is_epidemic else 0.02) & (periods > switch)
        is_valid &= ~is_weekly | (weekday == generator.integers(3, 7, rng.shape[1:]))
        for time in range(1, len(z)):
            counts[time] = np.where(is_repeated[time], counts[time - 1], counts[time])
    is_outage = rng.draw_events(rng.draw_log_uniform(300, 3000)) & select_locations(0.15)
    outages = apply_ar1_filter(
        is_outage.astype(np.float32), rng.to_decay(rng.draw_log_uniform(3, 100))
    )
    first = select_locations(0.1) * generator.uniform(0, 0.8 * len(z), rng.shape[1:])
    is_valid &= (outages < 0.37) & (periods >= first)

    # Rates and indices are not counts, and an index varies little on the log scale.
    offset = np.where(is_count, 1, 0.02 * counts.mean(axis=0) + 0.1)
    z = np.log(counts + offset, dtype=np.float32)
    z += _simulate_calendar_errors(rng, weekday) * noise
    is_index = ~is_count & rng.draw_bernoulli(0.3)
    return z * np.where(is_index, rng.draw_log_uniform(0.02, 0.5), 1), is_valid


def _simulate_lapses(rng: Sampler) -> Array:
    """Return the log under-reporting during periods of voluntary reporting."""
    starts = rng.draw_events(rng.draw_log_uniform(700, 4000), shared=True) * np.float32(1)
    decayed = apply_ar1_filter(starts, rng.to_decay(rng.draw_log_uniform(40, 250)))
    is_lapsed = decayed > np.exp(-rng.draw_log_normal(0.2))
    depth = rng.draw_log_uniform(0.1, 1) * rng.draw_log_normal(0.7) * rng.draw_bernoulli(0.4)
    return np.asarray(is_lapsed * depth)


def _simulate_calendar_errors(rng: Sampler, weekday: Array) -> Array:
    """Return the errors of the calendar adjustment, in units of the series' noise."""
    holidays = rng.draw_events(rng.draw_log_uniform(25, 120) * rng.period_days**0.5, shared=True)
    errors = holidays * rng.draw_shocks(0.7) * rng.draw_log_uniform(0.2, 2.5)
    errors *= rng.draw_bernoulli(0.7)
    if rng.period_days > 1:
        return np.asarray(0.5 * errors)
    errors = apply_ar1_filter(errors, rng.draw_uniform(0, 0.8))
    weeks = Sampler(rng.generator, (len(weekday) // 7 + 1, *rng.shape[1:]), 7, rng.day)
    days = rng.draw_log_uniform(30, 400)
    size = rng.draw_log_uniform(0.03, 0.5) * rng.draw_log_normal(0.5)
    for day in range(7):
        errors[day::7] += size * weeks.draw_ar1(days, 0.3)[: len(errors[day::7])]
    return np.asarray(errors)
