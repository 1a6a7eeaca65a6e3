"""The previous values, spread and recent peaks of one of a key's numbers, independent of arrival order."""

import math

import numpy as np

from stream_learner.features.aggregates.blocks import HISTORY_CODE, BlockType, compute_decay
from stream_learner.features.values import MAX_MAGNITUDE
from stream_learner.jit import inline_function

# The state's columns. The weight, the moments and the peaks are decayed to `_LAST_TIME`.
_COUNT, _LAST_TIME, _LAST, _SECOND_TIME, _SECOND, _WEIGHT, _MEAN, _VARIANCE, _LOG_MEAN, _PEAKS = range(10)
_MIN_RELATIVE_DEVIATION = 1e-6  # less is rounding error


def _list_features(number: str, half_lives: list[str]) -> list[str]:
    statistics = ["previous", "previous_2", "log_ratio", "zscore", *(f"peak_{name}" for name in half_lives)]
    return [f"{number}_{statistic}" for statistic in statistics]


@inline_function
def add_number(
    state: np.ndarray, time: float, value: float, half_lives: np.ndarray, output: np.ndarray
) -> None:
    is_valid = abs(value) < MAX_MAGNITUDE
    is_counted = is_valid and value >= 0
    log_value = math.log1p(value) if is_counted else np.nan
    elapsed, longest_half_life = time - state[_LAST_TIME] if state[_COUNT] else 0.0, 0.0
    _write_features(state, value if is_valid else np.nan, log_value, output)
    for period in range(len(half_lives)):
        longest_half_life = max(longest_half_life, half_lives[period])
        decay, peak = compute_decay(abs(elapsed), half_lives[period]), state[_PEAKS + period]
        output[4 + period] = peak * decay / state[_MEAN] if state[_MEAN] else np.nan
        if is_valid:
            state[_PEAKS + period] = max(peak * decay, value) if elapsed >= 0 else max(peak, value * decay)
    if is_valid:
        state[_WEIGHT] *= compute_decay(elapsed, longest_half_life)
        if is_counted:
            _add_to_moments(state, value, log_value, compute_decay(-elapsed, longest_half_life))
        _add_to_previous(state, time, value)


@inline_function
def _write_features(state: np.ndarray, value: float, log_value: float, output: np.ndarray) -> None:
    deviation = math.sqrt(state[_VARIANCE])
    has_spread = deviation > _MIN_RELATIVE_DEVIATION * state[_MEAN]
    output[0] = state[_LAST] if state[_COUNT] else np.nan
    output[1] = state[_SECOND] if state[_COUNT] > 1 else np.nan
    output[2] = log_value - state[_LOG_MEAN] if state[_WEIGHT] else np.nan
    output[3] = (value - state[_MEAN]) / deviation if has_spread else np.nan


@inline_function
def _add_to_moments(state: np.ndarray, value: float, log_value: float, weight: float) -> None:
    if weight:
        state[_WEIGHT] += weight
        fraction, difference = weight / state[_WEIGHT], value - state[_MEAN]
        state[_MEAN] += fraction * difference
        state[_VARIANCE] = (1 - fraction) * (state[_VARIANCE] + fraction * difference**2)
        state[_LOG_MEAN] += fraction * (log_value - state[_LOG_MEAN])


@inline_function
def _add_to_previous(state: np.ndarray, time: float, value: float) -> None:
    if not state[_COUNT] or time >= state[_LAST_TIME]:
        state[_SECOND_TIME], state[_SECOND] = state[_LAST_TIME], state[_LAST]
        state[_LAST_TIME], state[_LAST] = time, value
    elif state[_COUNT] == 1 or time >= state[_SECOND_TIME]:
        state[_SECOND_TIME], state[_SECOND] = time, value
    state[_COUNT] += 1


NUMBER_HISTORY = BlockType(HISTORY_CODE, _list_features, lambda half_life_count: _PEAKS + half_life_count)
