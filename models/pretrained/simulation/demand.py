"""Simulated routine and epidemic demand, as (T, P, G) log rates for P panels of G locations.

Every parameter is sampled per panel from a wide range, so the network must infer a series' dynamics
from its history. The ranges were set by comparing plots and change sizes of simulated and real
series; none was fitted. Each function takes the `Sampler` of the batch as `rng`.
"""

import numpy as np

from wardcast.core.time_index import DAYS_PER_YEAR
from wardcast.models.pretrained.features import to_christmas_offset
from wardcast.models.pretrained.simulation.sampler import Array, Sampler, apply_ar1_filter


def simulate_routine_demand(rng: Sampler) -> Array:
    """Return AR noise, a random walk, trend, seasonality, and rare steps and disruptions."""
    share = rng.draw_uniform(0.05, 0.8)
    volatility = rng.draw_log_uniform(0.4, 1.6) * rng.draw_log_normal(0.25)
    fast = rng.draw_ar1(rng.draw_log_uniform(1, 8), share * rng.draw_uniform(0, 1))
    fast *= rng.draw_log_uniform(0.006, 0.08)
    fast *= min(1.0, (4 / rng.period_days) ** 0.5)
    slow = rng.draw_ar1(rng.draw_log_uniform(10, 140), share) * rng.draw_log_uniform(0.004, 0.07)
    smooth = rng.draw_ar2(rng.draw_log_uniform(8, 50), share)
    slow += smooth * rng.draw_log_uniform(0.005, 0.06) * rng.draw_bernoulli(0.35)
    walk = rng.draw_shocks(share).cumsum(axis=0) * rng.draw_log_uniform(0.0003, 0.005)
    walk *= rng.period_days**0.5
    growth = rng.draw_ar1(rng.draw_log_uniform(200, 3000), rng.draw_uniform(0.3, 0.9))
    growth *= rng.draw_log_uniform(0.01, 0.12)
    trend = (growth + 0.015).cumsum(axis=0) * (rng.period_days / DAYS_PER_YEAR)
    steps = rng.draw_events(rng.draw_log_uniform(200, 5000)) * rng.draw_shocks(0)
    steps *= rng.draw_log_uniform(0.02, 0.2)
    # A unit opens, closes or is counted differently.
    steps += rng.draw_events(rng.draw_log_uniform(2000, 30000)) * rng.draw_shocks(0) * 0.3
    shocks = rng.draw_events(rng.draw_log_uniform(400, 12000), shared=True)
    shocks = shocks * (rng.draw_shocks(0.8) - 0.7) * rng.draw_log_uniform(0.03, 0.3)
    disruptions = apply_ar1_filter(shocks, rng.to_decay(rng.draw_log_uniform(4, 120)))
    rate = volatility * (slow + walk) + trend + steps.cumsum(axis=0) + disruptions
    rate += _simulate_ramps(rng) + _simulate_collapse(rng)
    if rng.period_days > 1:
        # Averaging over the days of a week or month makes changes autocorrelated.
        rate[1:] += rng.draw_uniform(0.1, 0.35) * (rate[:-1] - rate[1:])
    rate += volatility * fast
    # Some series are dominated by seasonality.
    scale = np.where(rng.draw_bernoulli(0.07), rng.draw_log_uniform(0.01, 0.5), 1)
    return np.asarray(rate * scale + _simulate_seasonality(rng))


def _simulate_ramps(rng: Sampler) -> Array:
    """Return lasting drifts of some months, as when beds close or a service is moved."""
    starts = rng.draw_events(rng.draw_log_uniform(200, 1500)) * (rng.draw_shocks(0) - 0.3)
    shared = rng.draw_events(rng.draw_log_uniform(300, 3000), shared=True)
    starts = starts + shared * (rng.draw_shocks(0.8) - 0.3)
    decay = rng.to_decay(rng.draw_log_uniform(30, 400))
    drift = apply_ar1_filter(starts * (1 - decay), decay).cumsum(axis=0)
    return np.asarray(drift * rng.draw_log_uniform(0.02, 0.2) * rng.draw_bernoulli(0.4))


def _simulate_collapse(rng: Sampler) -> Array:
    """Return one deep fall at all locations, as in a lockdown, from which demand recovers."""
    elapsed = rng.day - rng.day[0] - rng.draw_uniform(0, 1) * rng.period_days * rng.shape[0]
    onset = np.clip(elapsed / rng.draw_uniform(10, 40), 0, 1)
    recovery = np.exp(-np.maximum(elapsed, 0) / rng.draw_log_uniform(30, 200))
    depth = rng.draw_log_uniform(0.1, 0.9) * rng.draw_log_normal(0.3)
    is_present = rng.draw_bernoulli(min(rng.period_days * rng.shape[0] / 8000, 0.3))
    return np.asarray(-depth * onset * recovery * is_present)


def _simulate_seasonality(rng: Sampler) -> Array:
    """Return yearly harmonics, partly shared between locations, with a drifting amplitude."""
    share, decay = rng.draw_uniform(0.3, 1) ** 0.5, rng.draw_uniform(0.3, 2)
    shape = np.zeros(rng.shape, np.float32)
    for harmonic in range(1, 7):
        angle = 2 * np.pi * harmonic * rng.day / DAYS_PER_YEAR
        for wave in np.sin(angle), np.cos(angle):
            common, local = rng.draw_panel_normal(), rng.draw_location_normal()
            height = share**0.5 * common + (1 - share) ** 0.5 * local
            shape += wave * (height * harmonic**-decay)
    # In daily data, preprocessing has removed most of the seasonality.
    is_mild = rng.draw_bernoulli(0.85)
    mild = rng.draw_log_uniform(*((0.002, 0.03) if rng.period_days == 1 else (0.005, 0.07)))
    drift = rng.draw_ar1(rng.draw_log_uniform(500, 3000), 0.7) * rng.draw_log_uniform(0.02, 0.4)
    amplitude = np.where(is_mild, mild, rng.draw_log_uniform(0.03, 0.4))
    return np.asarray(shape * (1 + drift) * amplitude)


def simulate_oscillating_epidemic(rng: Sampler) -> Array:
    """Return waves from a damped nonlinear oscillator with random forcing."""
    substeps = int(np.ceil(rng.period_days / 4))
    days = rng.period_days / substeps
    stiffness = (2 * np.pi / (rng.draw_log_uniform(85, 330) * rng.draw_log_normal(0.15))) ** 2
    friction, share = 1 / rng.draw_log_uniform(18, 100), rng.draw_uniform(0.15, 0.85)
    forcing = rng.draw_ar1(rng.draw_log_uniform(1, 10), share) * rng.draw_log_uniform(0.0008, 0.003)
    volatility = np.exp(0.4 * rng.draw_ar1(rng.draw_log_uniform(40, 200), 0.7))
    forcing *= min(1.0, (6 / rng.period_days) ** 0.5) * volatility
    # A new variant raises the growth rate over a few weeks, at about the same time everywhere.
    variants = rng.draw_events(rng.draw_log_uniform(120, 700), shared=True)
    variants = variants * np.abs(1 + 0.5 * rng.draw_shocks(0.5))
    decay = rng.to_decay(rng.draw_log_uniform(5, 15) * rng.draw_log_normal(0.4))
    for _ in range(2):
        variants = apply_ar1_filter(variants * (1 - decay), decay)
    forcing += variants * rng.draw_log_uniform(0.03, 0.14) / rng.period_days
    # Behavioural feedback at high incidence makes peaks sharper than troughs.
    feedback = rng.draw_uniform(0.05, 0.7)
    rate = np.empty(rng.shape, np.float32)
    height, growth = 0.7 * rng.draw_location_normal(), 0.015 * rng.draw_location_normal()
    for time, force in enumerate(forcing):
        for _ in range(substeps):
            growth += days * (
                force - stiffness * np.expm1(feedback * height) / feedback - friction * growth
            )
            height = np.clip(height + days * growth, -6, 4)
        rate[time] = height
    return np.asarray(rate + _simulate_background(rng, 0.5))


def simulate_recurring_epidemic(rng: Sampler) -> Array:
    """Return waves of irregular timing and height above an endemic baseline."""
    gap, rate = rng.draw_log_uniform(75, 210), rng.draw_log_uniform(0.028, 0.11)
    lag_sd, height_sd = rng.draw_log_uniform(4, 35), rng.draw_uniform(0.15, 0.7)
    endemic = rng.draw_log_uniform(0.005, 0.25) * rng.draw_log_normal(0.4)
    total = np.zeros(rng.shape, np.float32) + endemic
    peak = rng.day[0] - gap * rng.draw_uniform(0, 1)
    while (peak < rng.day[-1] + 60).any():
        growth = rate * np.exp(0.35 * rng.draw_panel_normal()) * rng.draw_log_normal(0.2)
        height = np.exp(0.6 * rng.draw_panel_normal() + height_sd * rng.draw_location_normal())
        decline = (0.03 * growth) ** 0.5 * rng.draw_log_uniform(0.6, 1.4) * rng.draw_log_normal(0.2)
        local_peak = peak + lag_sd * rng.draw_location_normal()
        total += height * _simulate_wave(rng, local_peak, growth, decline)
        peak = peak + gap * np.exp(0.35 * rng.draw_panel_normal())
    return np.asarray(np.log(total) + _simulate_background(rng, 0.9))


def simulate_seasonal_epidemic(rng: Sampler) -> Array:
    """Return yearly epidemics of varying timing, height and rate, with second and summer waves."""
    is_winter = rng.draw_bernoulli(0.8)
    mean_peak = np.where(is_winter, 12 + 18 * rng.draw_panel_normal(), rng.draw_uniform(0, 365))
    peak_sd, rate = rng.draw_uniform(16, 38), rng.draw_log_uniform(0.028, 0.09)
    lag_sd = rng.draw_log_uniform(5, 20)
    summer = rng.draw_bernoulli(0.35) * rng.draw_log_uniform(0.3, 1.3) * rng.draw_log_normal(0.3)
    rate = np.where(summer.any(axis=1, keepdims=True), rng.draw_log_uniform(0.025, 0.055), rate)
    lag, height_sd = 0.5 * lag_sd * rng.draw_location_normal(), rng.draw_uniform(0.1, 0.4)
    winter = np.cos(2 * np.pi * (rng.day - mean_peak - 15) / DAYS_PER_YEAR)
    endemic = rng.draw_log_uniform(0.008, 0.22) * rng.draw_log_normal(0.4)
    total = endemic * np.exp(rng.draw_uniform(0.1, 1.2) * winter)
    for year in range(int(rng.day.max() / DAYS_PER_YEAR) + 2):
        # A new strain or pandemic measures can make a season atypical.
        is_atypical = rng.draw_bernoulli(0.15)
        jitter = peak_sd * rng.draw_panel_normal() * (1 + is_atypical)
        peak = year * DAYS_PER_YEAR + mean_peak + jitter
        severity = np.exp((0.5 + 0.7 * is_atypical) * rng.draw_panel_normal())
        second = rng.draw_bernoulli(0.65) * rng.draw_log_uniform(0.15, 1.3)
        second = second * rng.draw_log_normal(0.4)
        for height, delay in (
            (1, 0),
            (second, rng.draw_uniform(30, 90)),
            (summer, rng.draw_uniform(-165, -115)),
        ):
            growth = rate * np.exp(0.25 * rng.draw_panel_normal()) * rng.draw_log_normal(0.15)
            decline = growth * rng.draw_log_uniform(0.5, 1.1) * rng.draw_log_normal(0.15)
            local_peak = peak + delay + lag + lag_sd * rng.draw_location_normal()
            wave = _simulate_wave(rng, local_peak, growth, decline)
            total += severity * height * rng.draw_log_normal(1) ** height_sd * wave
    # Weather and school terms modulate transmission at all locations together.
    terms = rng.draw_ar2(rng.draw_log_uniform(7, 20), rng.draw_uniform(0.6, 0.95))
    terms *= rng.draw_log_uniform(0.03, 0.2)
    return np.asarray(np.log(total) + terms * (1 + 0.6 * winter) + _simulate_background(rng, 0.75))


def simulate_christmas_dip(rng: Sampler) -> Array:
    """Return the Christmas dip in elective care or, in some services, a surge."""
    after = to_christmas_offset(rng.day) - rng.draw_uniform(2, 8)
    depth = rng.draw_log_uniform(0.005, 0.12) * np.where(rng.draw_bernoulli(0.75), -1, 1)
    depth = depth * rng.draw_log_normal(0.3)
    return np.asarray(depth * np.exp(-0.5 * (after / rng.draw_uniform(4, 8)) ** 2))


def simulate_christmas_transmission(rng: Sampler) -> Array:
    """Return the increase in infections at Christmas, and the dip after schools have closed."""
    after = to_christmas_offset(rng.day) - rng.draw_uniform(3, 10)
    width = np.where(after < 0, rng.draw_uniform(8, 18), rng.draw_uniform(6, 12))
    bump = np.exp(-0.5 * (after / width) ** 2)
    dip = np.exp(-0.5 * ((after - 20) / 12) ** 2) * rng.draw_uniform(0, 0.4)
    strength = rng.draw_uniform(0, 0.45)
    strength = strength * (1 + 0.5 * rng.draw_ar1(rng.draw_log_uniform(150, 300), 0.6))
    return np.asarray((bump - dip) * strength)


def _simulate_wave(rng: Sampler, peak: Array, growth: Array, decline: Array) -> Array:
    """Return a wave of height near 1 at day `peak`, with daily rates `growth` and `decline`."""
    elapsed, sharpness = rng.day - peak.astype(np.float32), rng.draw_log_uniform(0.7, 3)
    up, down = elapsed * (growth * sharpness), elapsed * (-decline * sharpness)
    soft_min = np.minimum(up, down) - np.log(1 + np.exp(-np.minimum(np.abs(up - down), 30)))
    log_height = (soft_min + 0.65) / sharpness
    return np.asarray(np.exp(log_height.clip(min=-30)))


def _simulate_background(rng: Sampler, strength: float) -> Array:
    """Return variation unrelated to waves: local outbreaks, changes in testing, and slow drift."""
    share = rng.draw_uniform(0.1, 0.7)
    smooth = rng.draw_ar2(rng.draw_log_uniform(7, 35), share) * rng.draw_log_uniform(0.04, 0.3)
    noisy = rng.draw_ar1(rng.draw_log_uniform(5, 60), share * rng.draw_uniform(0, 1))
    noisy *= rng.draw_log_uniform(0.012, 0.16)
    slow = rng.draw_ar2(rng.draw_log_uniform(100, 400), rng.draw_uniform(0.3, 0.9))
    slow *= rng.draw_log_uniform(0.1, 0.7)
    return np.asarray(strength * (smooth + noisy + slow))
