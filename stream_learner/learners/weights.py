"""Exact integer weights for Weighted Majority.

Powers of β underflow, and float sums depend on their order. So each expert has an integer loss, and its
weight is looked up in a table by its distance from the minimum loss. Beyond the table, the weight is 0.
"""

import decimal
import functools
import math
from typing import Any

import numpy as np

from stream_learner.errors import InvalidInput
from stream_learner.jit import inline_function

MAX_TABLE_LENGTH = 2_000_000


@functools.lru_cache(maxsize=16)
def build_weight_table(expert_count: int, beta: float, max_cost: int) -> np.ndarray:
    """Return ⌊2^P · β^(d/max_cost)⌋ for each distance d, up to the first 0. P keeps sums within int64."""
    precision = 62 - (expert_count - 1).bit_length()
    if precision * max_cost / -math.log2(beta) > MAX_TABLE_LENGTH:
        raise InvalidInput(f"beta = {beta} is too close to 1 for a maximum cost of {max_cost}: lower either")
    with decimal.localcontext(decimal.Context(prec=80)):
        ratio = decimal.Decimal(beta) ** (1 / decimal.Decimal(max_cost))
        # The 1e-60 keeps a weight that is an exact integer from being truncated to the integer below.
        weight, table = 2**precision * (1 + decimal.Decimal("1e-60")), [2**precision]
        while table[-1]:
            weight *= ratio
            table.append(int(weight))
    return np.array(table, np.int64)


@inline_function
def sum_positive_weights(weights: np.ndarray, votes: np.ndarray, bit: int) -> int:
    positive_weight = 0
    for expert in range(len(weights)):
        weight = weights[expert]
        positive_weight += weight if votes[expert] & bit else 0
    return positive_weight


@inline_function
def look_up_weight(table: np.ndarray, distance: int, is_power_of_two: bool) -> int:
    max_distance = len(table) - 1
    distance = distance if distance < max_distance else max_distance
    return 1 << max_distance - 1 >> distance if is_power_of_two else table[np.uint64(distance)]


@inline_function
def apply_prior_factor(weight: int, factor: float) -> int:
    return weight if factor == 1 else int(weight * factor)


@inline_function
def recompute_weights(state: Any) -> None:
    """Set `state.weights` and `total_weight` from the losses and the prior factors."""
    scalars, weights, total_weight, has_factors = state.scalars[0], state.weights, 0, False
    min_loss, table = scalars.min_loss, state.weight_table
    is_power_of_two = scalars.beta == 0.5 and scalars.max_cost == 1  # a shift is faster than the lookup
    for expert in range(len(weights)):
        weights[expert] = weight = look_up_weight(table, state.losses[expert] - min_loss, is_power_of_two)
        total_weight, has_factors = total_weight + weight, has_factors | (state.prior_factors[expert] != 1)
    if has_factors:  # in a second loop, because AVX2 cannot convert between int64 and float64
        total_weight = 0
        for expert in range(len(weights)):
            weights[expert] = weight = apply_prior_factor(weights[expert], state.prior_factors[expert])
            total_weight += weight
    scalars.total_weight = total_weight
