"""Sums the weights of the experts that vote True, for Fixed Share and Winnow.

On a large pool, memory reads take longer than additions, so one pass computes the sums of several steps.
They are cached in `state.cached_sums`, and the scalar `cached_mask` has a bit for each valid sum.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from stream_learner.jit import WORD_BITS, inline_function, popcount
from stream_learner.learners.kernel_loop import LabelledStep

SUM_CACHE_LENGTH = WORD_BITS + 4  # a pass at the end of a block writes past the block's last step
FIXED_POINT_SCALE = 2.0**51  # float weights are summed as integers, whose sum is the same in any order
_BITS_OF_TWO = int(np.float64(2).view(np.int64))  # 2^62, far above any sum


@inline_function
def invalidate_sums(state: Any, votes: np.ndarray, start: int, stop: int) -> None:
    state.scalars[0].cached_mask = 0


@inline_function
def sum_integer_weights(state: Any, votes: np.ndarray, bit: int) -> int:
    if not state.scalars[0].cached_mask & bit:
        _cache_sums(state, votes, bit, int)
    return state.cached_sums[popcount(bit - 1)]  # type: ignore[no-any-return]


@inline_function
def sum_float_weights(state: Any, votes: np.ndarray, bit: int) -> int:
    """Return the sum in fixed point, and set `total_weight` in the same units."""
    if not state.scalars[0].cached_mask & bit:
        state.scalars[0].total_weight = _cache_sums(state, votes, bit, _convert_to_units)
    return state.cached_sums[popcount(bit - 1)]  # type: ignore[no-any-return]


@inline_function
def _convert_to_units(weight: float) -> Any:
    """Return round(weight × FIXED_POINT_SCALE)."""
    return np.float64(weight + 2).view(np.int64) - _BITS_OF_TWO


@inline_function
def _cache_sums(state: Any, votes: np.ndarray, bit: int, convert_weight: Callable[[Any], int]) -> int:
    """Cache the sums of four steps from `bit`, and return the sum of all the weights."""
    first = second = third = fourth = total_weight = 0
    for expert in range(len(votes)):
        weight, vote_bits = convert_weight(state.weights[expert]), votes[expert]
        first += weight if vote_bits & bit else 0
        second += weight if vote_bits & bit << 1 else 0
        third += weight if vote_bits & bit << 2 else 0
        fourth += weight if vote_bits & bit << 3 else 0
        total_weight += weight
    step, sums = popcount(bit - 1), state.cached_sums
    sums[step], sums[step + 1], sums[step + 2], sums[step + 3] = first, second, third, fourth
    state.scalars[0].cached_mask = bit | bit << 1 | bit << 2 | bit << 3
    return total_weight


@inline_function
def rescale_weights(
    state: Any, votes: np.ndarray, step: LabelledStep, factors: tuple[float, float], increment: float
) -> None:
    """Set each weight to weight × factors[vote] + increment, and cache the sums that will use the result."""
    negative_factor, positive_factor = factors
    weights, index, first, second, total_weight = state.weights, popcount(step.bit - 1), 0, 0, 0
    for expert in range(len(weights)):
        vote_bits = votes[expert]
        factor = positive_factor if vote_bits & step.bit else negative_factor
        weights[expert] = weight = weights[expert] * factor + increment
        units = _convert_to_units(weight) + _BITS_OF_TWO  # cancels a subtraction; the mask below does it
        first += units if vote_bits & step.bit << 1 else 0
        if step.is_run_end:
            second += units if vote_bits & step.bit << 2 else 0
        total_weight += units
    scalars, mask = state.scalars[0], _BITS_OF_TWO - 1
    state.cached_sums[index + 1], state.cached_sums[index + 2] = first & mask, second & mask
    scalars.total_weight = total_weight & mask
    scalars.cached_mask = step.bit << 1 | (step.bit << 2 if step.is_run_end else 0)
