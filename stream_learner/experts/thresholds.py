"""Selects the thresholds of a numeric feature from a sample of its values."""

import math

import numpy as np

TAIL_DEVIATIONS = (4.5, 2.5)  # robust standard deviations from the median
QUANTILES = (0.5, 0.25, 0.75, 0.125, 0.875, 0.375, 0.625, 0.03, 0.97)
POINT_MASS_RATIO = 4  # a point mass is this many times as frequent as its neighbours
NEIGHBOUR_COUNT = 10


def rank_thresholds(values: np.ndarray) -> list[float]:
    """Return thresholds for the finite `values`, most useful first. Those outside their range come last.

    >>> rank_thresholds(np.array([0.0] * 30 + list(range(5, 75))))
    [0, 24, 49, 61, 12, 36, 71]
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 1:
        return [float(distinct[0])]  # later values may exceed the sample's only value
    minimum, maximum = distinct[0], distinct[-1]
    median, *quantiles = np.quantile(values, QUANTILES, method="lower").tolist()
    if len(distinct) <= len(QUANTILES):
        levels = [median, *quantiles, *distinct.tolist()]
        return list(dict.fromkeys(level for level in levels if level < maximum))
    distances = np.abs(values - median)
    deviation = 1.4826 * float(np.median(distances)) or 1.2533 * float(distances.mean())
    signs = [sign for sign in (1, -1) if (sign * (values - median) > min(TAIL_DEVIATIONS) * deviation).any()]
    far, near = ([median + sign * multiple * deviation for sign in signs] for multiple in TAIL_DEVIATIONS)
    # A threshold outside the sample's range detects a longer tail later, unless it needs a change of sign.
    outside = [value for value in far if 0 < maximum <= value < 1e308 or -1e308 < value < minimum < 0]
    inside = [value for value in (*far, median, *near, *quantiles) if minimum <= value < maximum]
    point_masses = _isolate_point_masses(distinct, counts)
    # A repeated extreme value, such as an account's first day, can matter even if its neighbour is as common.
    extremes = [float(distinct[index]) for index, end in [(0, 0), (-2, -1)] if counts[end] > 1]
    if (distinct == np.floor(distinct)).all():
        return list(dict.fromkeys(map(math.floor, point_masses + inside + extremes + outside)))
    digits = 2 - math.floor(math.log10(deviation)) if 0 < deviation < math.inf else 17
    rounded = [_round_threshold(threshold, digits, distinct) for threshold in inside + outside]
    return list(dict.fromkeys(point_masses + rounded + extremes))


def _isolate_point_masses(distinct: np.ndarray, counts: np.ndarray) -> list[float]:
    """Return the thresholds that isolate the minimum and the maximum, where these are point masses."""
    return [
        float(threshold)
        for threshold, inward_counts in [(distinct[0], counts), (distinct[-2], counts[::-1])]
        if inward_counts[0] >= POINT_MASS_RATIO * inward_counts[1 : NEIGHBOUR_COUNT + 1].mean()
    ]


def _round_threshold(threshold: float, digits: int, distinct: np.ndarray) -> float:
    """Round `threshold`, unless that moves it out of the range of `distinct` or past over 1% of it."""
    rounded = round(threshold, digits)
    old_rank, new_rank = np.searchsorted(distinct, [threshold, rounded], side="right")
    is_close = abs(new_rank - old_rank) <= len(distinct) / 100 and 0 < new_rank < len(distinct)
    return rounded if old_rank == new_rank or is_close else threshold
