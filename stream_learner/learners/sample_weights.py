"""Validates the sample weights of `learn_one` and `learn_many`."""

import reprlib
from typing import Any

import numpy as np

from stream_learner.errors import InvalidInput
from stream_learner.jit import inline_function

UNIT_WEIGHT = 1.0
NO_WEIGHTS = np.empty(0)  # for a kernel, in which every row then has UNIT_WEIGHT
# Boosted trees store weights as float32, and sum them. A weight below the minimum counts as 0.
MIN_WEIGHT, MAX_WEIGHT = 1e-30, 1e15


def convert_weights(w: Any, row_count: int) -> np.ndarray | None:
    """Return a float64 weight for each row, or None if all are 1. `w` is one number, or one for each row."""
    try:
        weights = np.asarray(UNIT_WEIGHT if w is None else w, np.float64)
    except TypeError, ValueError, OverflowError:
        raise _make_range_error(w) from None
    if weights.shape not in ((), (row_count,)):
        raise InvalidInput(f"w must be a number or have shape ({row_count},), got shape {weights.shape}")
    if len(invalid_weights := weights[~((weights >= 0) & (weights <= MAX_WEIGHT))]):
        raise _make_range_error(invalid_weights.item(0))
    return None if (weights == 1).all() else np.where(weights < MIN_WEIGHT, np.zeros(row_count), weights)


@inline_function
def get_weight(weights: np.ndarray, row: int) -> float:
    return weights[row] if len(weights) else UNIT_WEIGHT


def _make_range_error(weight: Any) -> InvalidInput:
    return InvalidInput(
        f"a weight in w must be a number from 0 to {MAX_WEIGHT:g}, got {reprlib.repr(weight)}"
    )
