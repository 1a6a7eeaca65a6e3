"""A lossless encoding of floats in 32 bits. Most features are integers or short decimals.

A code is an integer, then 5 bits with the power of ten that divides it. Any other float is an exception: it
is stored whole, and its code holds its index.
"""

import numpy as np

from stream_learner.features.rounding import MAX_DECIMALS, MIN_DECIMALS, POWERS_OF_TEN

SIGNIFICANT_DIGITS = 6  # those of the default spec's profile features
_TAG_BITS = 5
_TAG_MASK = _MISSING = 2**_TAG_BITS - 1
_EXCEPTION = _MISSING - 1
_MAX_INTEGER = 2 ** (31 - _TAG_BITS) - 1
_DIVISORS = np.append(POWERS_OF_TEN, np.full(_TAG_MASK - MAX_DECIMALS, np.nan))


def encode_numbers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes, in the shape of `values`, and the exceptions.

    >>> codes, exceptions = encode_numbers(np.array([26.14, -3, np.nan, 1 / 3]))
    >>> decode_numbers(codes, exceptions).tolist(), len(exceptions)
    ([26.14, -3.0, nan, 0.3333333333333333], 1)
    """
    with np.errstate(all="ignore"):
        exponents = np.floor(np.log10(np.abs(values), dtype=np.float32))
        decimals = np.fmin(np.fmax(SIGNIFICANT_DIGITS - 1 - exponents, MIN_DECIMALS), MAX_DECIMALS)
        decimals = decimals.astype(np.int32) * (values != np.rint(values))
        integers = np.rint(values * (divisors := _DIVISORS.take(decimals)))
        is_exact = (integers / divisors == values) & (np.abs(integers) <= _MAX_INTEGER)
        codes = np.where(is_exact, integers.astype(np.int32) << _TAG_BITS | decimals, _MISSING)
    exceptions = values[is_exception := ~is_exact & ~np.isnan(values)]
    codes[is_exception] = np.arange(len(exceptions)) << _TAG_BITS | _EXCEPTION
    return codes, exceptions


def decode_numbers(codes: np.ndarray, exceptions: np.ndarray) -> np.ndarray:
    integers, tags = codes >> _TAG_BITS, codes & _TAG_MASK
    values: np.ndarray = integers / _DIVISORS.take(tags)
    if len(exceptions):
        np.copyto(values, exceptions.take(integers, mode="clip"), where=tags == _EXCEPTION)
    return values
