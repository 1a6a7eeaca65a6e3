"""Calibrates the risk of boosted trees online, from labels that the trees have not been fitted on.

The log odds are an offset, plus a weight times the margin of the first trees, plus another weight times that
of the later trees. Those overfit on some data and underfit on other data, so their own weight works
like early stopping. An extended Kalman filter tracks the three parameters.
"""

import math

import numpy as np

from stream_learner.jit import compile_kernel, get_entry_point, inline_function
from stream_learner.jit_tuples import STRIDED_VECTOR
from stream_learner.learners.labels import UNLABELLED
from stream_learner.learners.sample_weights import get_weight

LEADING_TREE_COUNT = 10
PRIOR_MEANS, PRIOR_VARIANCES = (0.0, 1.0, 1.0), (0.1, 0.01, 0.03)
FORGETTING_RATE = 0.005  # towards the prior, for each unit of a label's Fisher information
MIN_WEIGHT = 0.02  # so that the trees' ranking is never reversed
# Log odds above 0 are halved at this many positives: a few positives cannot justify near certainty.
HALF_CONFIDENCE_POSITIVES = 30


def create_filter() -> np.ndarray:
    """Return the filter's state: rows 0 to 2 are the parameters' covariance, and row 3 is their means."""
    return np.vstack([np.diag(PRIOR_VARIANCES), PRIOR_MEANS])


def calibrate_risks(
    state: np.ndarray, margins: np.ndarray, labels: bytes, weights: np.ndarray, positive_count: int
) -> np.ndarray:
    """Return each row's risk, updating `state` after each labelled row. `margins` has the two margins."""
    risks, margins = np.empty(len(margins)), np.ascontiguousarray(margins)
    calibrate_rows = get_entry_point(_calibrate_rows, state, margins, b"", STRIDED_VECTOR, 0, risks)
    calibrate_rows(state, margins, labels, weights, positive_count, risks)
    return risks


@compile_kernel(allocates=False)
def _calibrate_rows(
    state: np.ndarray,
    margins: np.ndarray,
    labels: bytes,
    weights: np.ndarray,
    positive_count: int,
    risks: np.ndarray,
) -> None:
    confidence = positive_count / (positive_count + HALF_CONFIDENCE_POSITIVES)
    for row in range(len(margins)):
        inputs = 1.0, margins[row, 0], margins[row, 1]
        log_odds = state[3, 0] + state[3, 1] * inputs[1] + state[3, 2] * inputs[2]
        risk = 1 / (1 + math.exp(-log_odds))
        risks[row] = 1 / (1 + math.exp(-confidence * log_odds)) if log_odds > 0 else risk
        if labels[row] != UNLABELLED:
            error, weight = labels[row] - risk, get_weight(weights, row)
            # The second term limits the step after a confident mistake.
            information = weight * max(risk * (1 - risk), error**2 / 4)
            _update_filter(state, inputs, weight * error, information)


@inline_function
def _compute_gain(state: np.ndarray, row: int, inputs: tuple[float, ...]) -> float:
    return state[row, 0] * inputs[0] + state[row, 1] * inputs[1] + state[row, 2] * inputs[2]  # type: ignore[no-any-return]


@inline_function
def _update_filter(state: np.ndarray, inputs: tuple[float, ...], gradient: float, information: float) -> None:
    denominator, forgetting = 1.0, min(FORGETTING_RATE * information, 1.0)
    gains = _compute_gain(state, 0, inputs), _compute_gain(state, 1, inputs), _compute_gain(state, 2, inputs)
    for row in range(3):
        denominator += information * gains[row] * inputs[row]
    for row in range(3):
        mean = state[3, row] + gains[row] * gradient / denominator
        mean += forgetting / 2 * (PRIOR_MEANS[row] - mean)
        state[3, row] = max(mean, MIN_WEIGHT) if row else mean
        for column in range(3):
            state[row, column] -= gains[row] * gains[column] * (information / denominator)
            state[row, column] *= 1 - forgetting
        state[row, row] += forgetting * PRIOR_VARIANCES[row]
