"""Combined log-scale effects of the calendar and of known-ahead covariates."""

from dataclasses import dataclass, field, replace

import numpy as np

from wardcast.models.contract import Finding, Floats, Panel, ReadOnly
from wardcast.models.numerics.masked_statistics import interpolate_gaps
from wardcast.models.preprocess.calendar.effects import CalendarParts, estimate_calendar_parts
from wardcast.models.preprocess.covariates.deviations import Anomalies, compute_anomalies
from wardcast.models.preprocess.covariates.effects import build_findings, estimate_covariate_effects
from wardcast.models.preprocess.log_transform import LogValues
from wardcast.models.preprocess.outliers import align_to_latest_level

# How often the calendar is refitted net of the covariates. Otherwise it absorbs their effects, such
# as Saturday matches or the drop in bookings at Christmas.
BACKFIT_ITERATIONS = 2
# A covariate anomaly of this many times its scale can explain an outlier.
LARGE_ANOMALY = 2.5


@dataclass(frozen=True, eq=False)
class Effects(ReadOnly):
    values: Floats  # (S, T + H)
    # The calendar's share of `values`. The rest is due to the covariates.
    calendar: CalendarParts
    # The estimates, and notes for the reader by row. The ensemble forwards both.
    findings: list[Finding] = field(default_factory=list)
    flags: dict[int, str] = field(default_factory=dict)


def estimate_effects(panel: Panel, logs: LogValues) -> Effects:
    """Return the effects on `logs` of the calendar and known-ahead covariates of `panel`."""
    if panel.known_ahead:
        return _fit_joint_effects(panel, logs)
    calendar = estimate_calendar_parts(logs, panel.country, panel.max_steps)
    return Effects(calendar.compute_sum(), calendar)


def _fit_joint_effects(panel: Panel, logs: LogValues) -> Effects:
    anomalies = {name: compute_anomalies(name, panel) for name in panel.known_ahead}
    logs = _restore_explained_outliers(logs, list(anomalies.values()))
    calendar = estimate_calendar_parts(logs, panel.country, panel.max_steps)
    covariates = estimate_covariate_effects(logs, calendar.compute_sum(), anomalies)
    for _ in range(BACKFIT_ITERATIONS):
        residual = interpolate_gaps(logs.z - covariates.values[:, : logs.z.shape[1]], logs.is_valid)
        calendar = estimate_calendar_parts(
            replace(logs, z=residual), panel.country, panel.max_steps
        )
        covariates = estimate_covariate_effects(logs, calendar.compute_sum(), anomalies)

    flags = {}
    for row in panel.wanted.tolist():
        notes = [anomaly.flags[row] for anomaly in anomalies.values() if row in anomaly.flags]
        targets = panel.series.last[row] + 1 + np.arange(panel.steps[row])
        notes += [
            f"the past shows nothing of what {name} does, so its plan is left out"
            for name, anomaly in anomalies.items()
            if anomaly.values[row, targets].any() and not covariates.is_estimated[name][row]
        ]
        if notes:
            flags[row] = "; ".join(notes)
    values = calendar.compute_sum() + covariates.values
    return Effects(values, calendar, build_findings(panel, covariates), flags)


def _restore_explained_outliers(logs: LogValues, anomalies: list[Anomalies]) -> LogValues:
    """Return `logs` with the outliers that coincide with an event, such as a strike, restored."""
    length = logs.z.shape[1]
    is_large = np.zeros(logs.z.shape, dtype=bool)
    for anomaly in anomalies:
        threshold = np.where(anomaly.is_event, 0, LARGE_ANOMALY * anomaly.scale)
        is_large |= np.abs(anomaly.values[:, :length]) > threshold[:, None]
    is_restored = logs.is_outlier & ~logs.is_repeated & is_large & np.isfinite(logs.raw_z)
    aligned = align_to_latest_level(logs.raw_z, logs.is_count, logs.series.frequency)
    z = np.where(is_restored, aligned, logs.z)
    return replace(logs, z=z, is_valid=logs.is_valid | is_restored)
