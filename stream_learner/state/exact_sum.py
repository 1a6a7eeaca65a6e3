"""Sums of floats with no rounding error, so that they do not depend on the batching.

A sum is a list of floats of decreasing magnitude, whose first item is the correctly rounded total. Retracting
a huge cost therefore restores the small ones exactly.

>>> total = []
>>> add_exactly(total, [0.25, 1e300]), add_exactly(total, [-1e300]), get_total(total)
(None, None, 0.25)
"""

import itertools
import math
from collections.abc import Iterable

ExactSum = list[float]


def add_exactly(total: ExactSum, values: list[float]) -> None:
    terms = total + values
    total.clear()
    while remainder := math.fsum(terms):
        total.append(remainder)
        terms.append(-remainder)


def get_total(*totals: Iterable[float]) -> float:
    return math.fsum(itertools.chain(*totals))
