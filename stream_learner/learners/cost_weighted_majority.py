"""Weighted Majority with costs that have no upper limit. See `cost_vote`.

The lowest penalty is always 0. The weights are integers, so that a vote's sum vectorises.
"""

import math

import numpy as np

from stream_learner.jit import compile_kernel, inline_function
from stream_learner.learners.cost_vote import (
    CostVote,
    CostVoteState,
    add_dissent,
    convert_to_penalty,
    update_scale,
)
from stream_learner.learners.kernel_loop import LabelledStep, build_kernel, is_wrong
from stream_learner.learners.serialization import ExpertIndexMap
from stream_learner.learners.weights import sum_positive_weights

ZERO_WEIGHT_PENALTY = 43.0  # ln 2**62
# The dissent multiplies the weights' rounding error by exp(penalty). Above this, it uses the penalties.
MAX_ROUNDED_PENALTY = 8.0


@inline_function
def compute_vote(state: CostVoteState, votes: np.ndarray, bit: int) -> tuple[int, int]:
    positive_weight = sum_positive_weights(state.weights, votes, bit)
    return positive_weight, state.scalars[0].total_weight - positive_weight


@inline_function
def _normalize_weights(state: CostVoteState) -> float:
    """Recompute the weights from the penalties, and return the fall in the log of the total weight."""
    scalars, penalties, min_penalty, total_weight = state.scalars[0], state.penalties, math.inf, 0
    leader_weight = float(2**62 // len(penalties))
    for penalty in penalties:
        min_penalty = penalty if penalty < min_penalty else min_penalty
    for expert in range(len(penalties)):
        penalties[expert] = penalty = penalties[expert] - min_penalty
        weight = int(leader_weight * math.exp(-penalty)) if penalty < ZERO_WEIGHT_PENALTY else 0
        state.weights[expert] = weight
        total_weight += weight
    old_log_total = scalars.log_total_weight
    scalars.total_weight, scalars.log_total_weight = total_weight, math.log(total_weight / leader_weight)
    return min_penalty + (old_log_total - scalars.log_total_weight)  # type: ignore[no-any-return]


@compile_kernel(allocates=False)
def normalize_weights(state: CostVoteState) -> float:
    return _normalize_weights(state)


@inline_function
def _compute_log_minority(state: CostVoteState, votes: np.ndarray, step: LabelledStep) -> float:
    """Return at least the logarithm of the fraction of the weight that voted against the prediction."""
    scalars, prediction = state.scalars[0], step.positive_weight > step.negative_weight
    if step.prediction_cost <= MAX_ROUNDED_PENALTY * scalars.scale:
        minority_weight = step.negative_weight if prediction else step.positive_weight
        return math.log((minority_weight + len(votes)) / scalars.total_weight)  # each weight is rounded down
    min_penalty, relative_weight = math.inf, 0.0
    for expert in range(len(votes)):
        if (votes[expert] & step.bit != 0) != prediction and state.penalties[expert] < min_penalty:
            min_penalty = state.penalties[expert]
    for expert in range(len(votes)):
        gap = state.penalties[expert] - min_penalty
        if (votes[expert] & step.bit != 0) != prediction and gap < ZERO_WEIGHT_PENALTY:
            relative_weight += math.exp(-gap)
    if not relative_weight:
        return -math.inf
    return math.log(relative_weight) - min_penalty - scalars.log_total_weight  # type: ignore[no-any-return]


@inline_function
def update_state(state: CostVoteState, votes: np.ndarray, step: LabelledStep) -> None:
    update_scale(state, step)
    add_dissent(state, step, _compute_log_minority(state, votes, step))
    scalars, wrong_count = state.scalars[0], 0
    for expert in range(len(votes)):
        state.losses[expert] += step.cost if is_wrong(votes[expert], step) else 0.0
        wrong_count += is_wrong(votes[expert], step)
    if wrong_count == len(votes):  # no ratio changes, and a huge penalty would round the differences away
        scalars.potential += step.cost
    elif wrong_count:
        penalty = convert_to_penalty(state, step.cost)
        for expert in range(len(votes)):
            state.penalties[expert] += penalty if is_wrong(votes[expert], step) else 0.0
        if step.negative_weight if step.label else step.positive_weight:  # a wrong expert had weight
            scalars.potential += _normalize_weights(state) * scalars.scale


class CostWeightedMajority(CostVote):
    kernel, _weight_type = build_kernel(compute_vote, update_state), np.int64

    @property
    def best_loss(self) -> float:
        return float(self.state.losses[self.state.penalties.argmin()])

    def _initialize_weights(self) -> None:
        normalize_weights(self.state)

    def _normalize_after_edit(self, index_map: ExpertIndexMap, new_penalty: float) -> float:
        fall = normalize_weights(self.state)  # first, so that a huge penalty cannot absorb `new_penalty`
        self.state.penalties[index_map.is_new] += new_penalty
        return fall + normalize_weights(self.state)
