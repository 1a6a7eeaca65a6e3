"""Rounds derived features to short decimals, which take less than half as many bytes to store in Redis.

Unlike float32, this leaves an amount such as 26.14 equal to a mean of such amounts.
"""

import numpy as np

from stream_learner.jit import inline_function

MIN_DECIMALS = 2  # so that a large amount keeps its cents
MAX_DECIMALS = 22  # of the largest power of ten that is an exact float64
POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(MAX_DECIMALS + 1)])
_MAX_ROUNDED_VALUE = 1e13


@inline_function
def count_decimals(magnitude: float, digits: int) -> int:
    """Return the number of decimals, at most MAX_DECIMALS, with which `magnitude` has `digits` digits."""
    binary_exponent = (int(np.float64(magnitude).view(np.int64)) >> 52) - 1023
    exponent = binary_exponent * 1233 >> 12  # times log10(2): the decimal exponent, or 1 less
    decimals = min(max(digits - 1 - exponent, 1), MAX_DECIMALS)
    return int(decimals - (magnitude * POWERS_OF_TEN[decimals] >= POWERS_OF_TEN[digits]))


@inline_function
def round_to_digits(value: float, digits: int) -> float:
    """Round to `digits` significant digits, but to between MIN_DECIMALS and MAX_DECIMALS decimals."""
    if not abs(value) < _MAX_ROUNDED_VALUE:
        return value
    factor = POWERS_OF_TEN[max(count_decimals(abs(value), digits), MIN_DECIMALS)]
    return float(np.rint(value * factor) / factor)
