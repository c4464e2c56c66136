"""Coherent means and joint sample paths: totals are sums, and levels change by their net flows."""

from collections.abc import Mapping

import numpy as np

from wardcast.core.formatting import format_list
from wardcast.forecasting.history import ForecastHistory, load_earlier_forecasts
from wardcast.forecasting.panel import Origin
from wardcast.models.contract import Floats, Forecast, Ints
from wardcast.models.ensemble.conservation import conserve_patients, iter_balances
from wardcast.models.ensemble.paths import (
    compute_quantile_mean,
    compute_sorted_path_values,
    sample_joint_paths,
)
from wardcast.models.ensemble.reconciliation import (
    aggregate_totals,
    iter_sum_constraints,
    reconcile_paths,
)
from wardcast.models.hourly.forecast import SubdailyPanel
from wardcast.models.runner import Prepared


def compute_coherent_means(
    prepared: Prepared, totals: Mapping[int, Ints], forecast: Forecast
) -> Floats:
    """Return the (S, H) means of `forecast`, with each row in `totals` the sum of its parts."""
    means = compute_quantile_mean(forecast.quantiles)[..., None]
    aggregate_totals(list(iter_sum_constraints(prepared.panel, totals, forecast.quantiles)), means)
    return means[..., 0]


def sample_lead_paths(
    prepared: Prepared,
    origin: Origin,
    forecast: Forecast,
    history: ForecastHistory,
    needs_paths: bool,
) -> Floats:
    """Return the lead model's (S, H, P) paths, and reconcile `forecast` in place if it has totals.

    Args:
        history: Provides earlier errors, from which the dependence between series is estimated.
        needs_paths: If False and there are no totals or balances, skip sampling and return
            sorted values, which have the same means.
    """
    panel, totals = prepared.panel, origin.totals
    constraints = list(iter_sum_constraints(panel, totals, forecast.quantiles))
    missing_reasons = forecast.get_missing_reasons()
    for total in (
        totals.keys() - {constraint.total for constraint in constraints} - missing_reasons.keys()
    ):
        missing = [
            part for part in totals[total] if part in missing_reasons or not panel.steps[part]
        ]
        if panel.steps[total]:
            names = format_list(panel.series.locations[part] for part in missing)
            note = f"it is forecast by itself and not as a sum, since {names} has no forecast"
            forecast.flags[total] = "; ".join(filter(None, [forecast.flags.get(total), note]))
    balances = list(iter_balances(panel, forecast.quantiles))
    if not (constraints or balances or needs_paths):
        return compute_sorted_path_values(forecast.quantiles)
    earlier = load_earlier_forecasts(history, origin, [origin.lead_model])
    paths = sample_joint_paths(prepared, forecast.quantiles, earlier, forecast.yearly_errors)
    if constraints:
        # Hourly locations are forecast independently, and a total must not couple them.
        is_plain_sum = (
            np.ones(len(panel.series), dtype=bool)
            if isinstance(prepared, SubdailyPanel)
            else prepared.is_disrupted
        )
        paths = reconcile_paths(constraints, forecast, paths, is_plain_sum)
    for balance in balances:
        conserve_patients(panel, balance, paths)
    aggregate_totals(constraints, paths)
    return paths
