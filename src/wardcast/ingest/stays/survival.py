"""The distribution of lengths of stay, and the occupancy that it implies. Lengths are in periods.

With S[s] the share of stays that are still in at the end of the s-th period after admission,

    occupied[t] = Σ admitted[t − s] · S[s].

A counted occupancy that departs from this identity reveals rows that are missing or never closed.
"""

import numpy as np

from wardcast.models.contract import Bools, Floats, Ints

# The estimate is smoothed where fewer stays than this are at risk.
MIN_AT_RISK = 10
# The smoothed tail ends at this share.
MIN_SURVIVAL = 1e-4
# A stay longer than this multiple of the 95th percentile probably has a mistyped year.
MISTYPED_LENGTH_FACTOR = 20
# Open stays have lost their discharge if this many discharges were expected among them, beyond the
# longest finished stay.
MAX_UNSEEN_DISCHARGES = 10
# However clustered the losses are, their median rate is taken as at least this share of the mean.
MIN_MEDIAN_LOSS = 0.125
# Below this occupancy, a few long stays decide both the estimated tail and the real error.
LARGE_OCCUPANCY = 100


def estimate_survival(lengths: Ints, is_finished: Bools) -> Floats:
    """Return the Kaplan-Meier estimate of S, with an exponential tail where few stays are left.

    Args:
        lengths: Each stay's length, or its age so far if it is open.
        is_finished: Whether each stay has ended.
    """
    is_plausible = lengths <= compute_max_plausible_length(lengths)
    lengths, is_finished = lengths[is_plausible], is_finished[is_plausible]
    ended = np.bincount(lengths, is_finished, minlength=1)
    at_risk = np.bincount(lengths, minlength=1)[::-1].cumsum()[::-1]
    reliable_count = max(int((at_risk >= MIN_AT_RISK).sum()), 1)
    head = np.cumprod(1 - ended[:reliable_count] / np.maximum(at_risk[:reliable_count], 1))
    if head[-1] < MIN_SURVIVAL:
        return head.astype(float)
    tail_start = reliable_count // 2
    hazard = max(ended[tail_start:].sum(), 1) / (at_risk[tail_start:].sum() + 1)
    tail_length = min(np.log(MIN_SURVIVAL / head[-1]) / np.log1p(-hazard), 10 * len(at_risk))
    tail = head[-1] * (1 - hazard) ** np.arange(1, int(tail_length) + 2)
    return np.concatenate([head, tail], dtype=np.float64)


def compute_max_plausible_length(lengths: Ints) -> float:
    """Return the length beyond which a stay does not inform the distribution."""
    return MISTYPED_LENGTH_FACTOR * (float(np.quantile(lengths, 0.95)) + 1) if len(lengths) else 0


def lookup_survival(survival: Floats, ages: Ints) -> Floats:
    """Return S at `ages`: 0 before admission and after the end of `survival`."""
    indices = np.where(ages < 0, -1, np.minimum(ages, len(survival)))
    return np.asarray(np.append(survival, 0)[indices])


def compute_finished_survival(lengths: Ints) -> Floats:
    """Return the empirical S of the finished stays' `lengths`."""
    lengths = lengths[lengths <= compute_max_plausible_length(lengths)]
    return np.asarray(1 - np.bincount(lengths, minlength=1).cumsum() / max(len(lengths), 1))


def compute_warm_up(survival: Floats, rate: float, max_share: float, max_patients: float) -> int:
    """Return the number of periods until nearly all current inpatients have left.

    Args:
        survival: S.
        rate: Admissions per period.
        max_share: The share of the occupancy that may remain, from LARGE_OCCUPANCY patients.
        max_patients: The number of patients that may remain, if that is more.
    """
    occupancy = rate * survival.sum()
    remaining = occupancy - rate * survival.cumsum()
    share = max_share * min(occupancy / LARGE_OCCUPANCY, 1) ** 2
    return int((remaining > max(share * occupancy, max_patients)).sum())


def to_length_biased(survival: Floats) -> Floats:
    """Return S for the stays that are in on a given date. Each is sampled by its length."""
    weights = -np.diff(survival, append=0) * np.arange(1, len(survival) + 1)
    return np.asarray(weights[::-1].cumsum()[::-1] / max(weights.sum(), MIN_SURVIVAL))


def find_min_lost_age(lengths: Ints, open_ages: Ints, all_ages: Ints) -> int | None:
    """Return the age from which an open stay has more probably lost its discharge than not.

    Discharges are being lost if open stays outlast every finished stay by far more than a Pareto
    tail of the long stays allows. The share p of such stays among old admissions is then the rate
    of loss, and an open stay of age s is probably lost if S[s] < p. Return None if there is no
    such evidence. One stay is never enough.

    Args:
        lengths: The lengths of the finished stays.
        open_ages: The periods since admission, of the open stays.
        all_ages: The same, of all stays.
    """
    lengths = lengths[lengths <= compute_max_plausible_length(lengths)]
    longest = int(lengths.max()) + 1
    tail_start = longest / 2
    exposures = np.r_[lengths, open_ages[open_ages < longest]] + 1
    log_ratios = np.log(np.maximum(exposures / tail_start, 1))
    tail_index = (lengths + 1 > tail_start).sum() / log_ratios.sum()
    overdue = open_ages[open_ages >= longest] - longest
    if len(overdue) < 2 or tail_index * np.log1p(overdue / longest).sum() <= MAX_UNSEEN_DISCHARGES:
        return None
    old_ages = all_ages[all_ages >= longest]
    edges = np.quantile(old_ages, [0, 1 / 3, 2 / 3, 1]) - longest
    totals, lost = (np.histogram(each, edges)[0] for each in (old_ages - longest, overdue))
    # A missing extract loses the discharges of one date, which says little about today's patients.
    median_share = float(np.median(lost / np.maximum(totals, 1)))
    mean_share = len(overdue) / len(old_ages)
    lost_share = min(max(median_share, MIN_MEDIAN_LOSS * mean_share), mean_share)
    return max(int((compute_finished_survival(lengths) >= lost_share).sum()), 1)


def compute_deficit_surprisal(observed: float, expected: float) -> float:
    """Return the -log likelihood ratio of a Poisson count that is below `expected`, or else 0."""
    if observed >= expected:
        return 0.0
    return expected - observed + (observed * float(np.log(observed / expected)) if observed else 0)
