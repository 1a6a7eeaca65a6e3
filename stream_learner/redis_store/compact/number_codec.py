"""A lossless encoding of float64 values, in which short decimals take few bytes.

A decimal is `mantissa / 10**decimals`. The first byte selects the form:

| First byte | Form | Bytes |
|---|---|---|
| 0x00 to 0xBF | 4 bits of decimals, then 20 bits of mantissa | 3 |
| 0xC0 to 0xDF | an integer below 32 | 1 |
| 0xE0 to 0xF6 | the decimals, then the mantissa as a varint | 2 to 8 |
| 0xFC, 0xFD | NaN, with and without the sign bit | 1 |
| 0xFE | a minus sign, then one of the first three forms | 1 more |
| 0xFF | the value's own bytes | 9 |
"""

import numpy as np

from stream_learner.features.rounding import MAX_DECIMALS, POWERS_OF_TEN, count_decimals
from stream_learner.jit import inline_function
from stream_learner.redis_store.compact.buffers import (
    load_bytes,
    load_word,
    read_varint,
    store_word,
    write_varint,
)

_SMALL_INTEGER, _LONG_DECIMAL, _NAN, _MINUS, _RAW = 0xC0, 0xE0, 0xFD, 0xFE, 0xFF
_SHORT_DIGITS, _LONG_DIGITS = 6, 14
_SIGN_BIT, _NAN_BITS = -(2**63), 0x7FF8 << 48


@inline_function
def write_number(output: np.ndarray, position: int, bits: int) -> int:
    """Write the float64 that has these `bits`, and return the next position."""
    output[position] = _MINUS
    start, magnitude = position + (bits < 0), float(np.int64(bits & ~_SIGN_BIT).view(np.float64))
    if bits & ~_SIGN_BIT == _NAN_BITS:
        output[position] = _NAN - (bits < 0)
        return position + 1
    if magnitude < _LONG_DECIMAL - _SMALL_INTEGER and magnitude == int(magnitude):
        output[start] = _SMALL_INTEGER + int(magnitude)
        return start + 1
    mantissa, decimals = _find_decimal(magnitude, _SHORT_DIGITS)
    if mantissa < 0:
        mantissa, decimals = _find_decimal(magnitude, _LONG_DIGITS)
        while decimals and mantissa % 10 == 0:
            mantissa, decimals = mantissa // 10, decimals - 1
    if mantissa < 0:
        output[position] = _RAW
        store_word(output, position + 1, bits)
        return position + 9
    if mantissa >> 20 or decimals << 4 >= _SMALL_INTEGER:
        output[start] = _LONG_DECIMAL + decimals
        return write_varint(output, start + 1, mantissa)
    store_word(output, start, decimals << 4 | mantissa & 15 | mantissa >> 4 << 8)
    return start + 3


@inline_function
def read_number(data: np.ndarray, position: int) -> tuple[int, int]:
    """Return the bits of a float64, and the next position."""
    is_negative = load_bytes(data, position, 1) == _MINUS
    position, sign = position + is_negative, is_negative * _SIGN_BIT
    first = load_bytes(data, position, 1)
    if first < _SMALL_INTEGER:
        mantissa, decimals = load_bytes(data, position + 1, 2) << 4 | first & 15, first >> 4
        position += 3
    elif first < _LONG_DECIMAL:
        mantissa, decimals, position = first - _SMALL_INTEGER, 0, position + 1
    elif first <= _LONG_DECIMAL + MAX_DECIMALS:
        (mantissa, position), decimals = read_varint(data, position + 1), first - _LONG_DECIMAL
    elif first <= _NAN:
        return (first < _NAN) * _SIGN_BIT | _NAN_BITS, position + 1
    else:
        return load_word(data, position + 1), position + 9
    return sign | int(np.float64(mantissa / POWERS_OF_TEN[decimals]).view(np.int64)), position


@inline_function
def _find_decimal(magnitude: float, digits: int) -> tuple[int, int]:
    """Return the mantissa and decimals of `magnitude`. The mantissa is -1 if `digits` are too few."""
    decimals = count_decimals(magnitude, digits)
    mantissa = np.rint(magnitude * POWERS_OF_TEN[decimals])
    is_exact = mantissa < POWERS_OF_TEN[_LONG_DIGITS] and mantissa / POWERS_OF_TEN[decimals] == magnitude
    return int(mantissa) if is_exact else -1, decimals
