"""Fixed Share with costs that have no upper limit. See `cost_vote`.

The weights sum to 1. An expert's penalty is that of the best sequence of experts that ends with it.
"""

import math

import numpy as np

from stream_learner.jit import inline_function
from stream_learner.learners.cost_vote import (
    CostVote,
    CostVoteState,
    add_dissent,
    convert_to_penalty,
    update_scale,
)
from stream_learner.learners.kernel_loop import LabelledStep, build_kernel, is_wrong
from stream_learner.learners.serialization import ExpertIndexMap


@inline_function
def compute_vote(state: CostVoteState, votes: np.ndarray, bit: int) -> tuple[float, float]:
    """The sums are floats, in pool order: a high cost can leave all the weight with the lightest expert."""
    positive_weight = negative_weight = 0.0
    for expert in range(len(votes)):
        positive_weight += state.weights[expert] if votes[expert] & bit else 0.0
        negative_weight += 0.0 if votes[expert] & bit else state.weights[expert]
    return positive_weight, negative_weight


@inline_function
def update_state(state: CostVoteState, votes: np.ndarray, step: LabelledStep) -> None:
    scalars, positive, negative = state.scalars[0], step.positive_weight, step.negative_weight
    update_scale(state, step)
    minority_weight = min(positive, negative)
    add_dissent(
        state, step, math.log(minority_weight / (positive + negative)) if minority_weight else -math.inf
    )
    correct_weight, wrong_weight = (positive, negative) if step.label else (negative, positive)
    penalty = convert_to_penalty(state, step.cost) if correct_weight and wrong_weight else 0.0
    factor = math.exp(-penalty)
    total_weight = correct_weight + wrong_weight * factor
    fall = math.log((positive + negative) / total_weight)
    scalars.potential += fall * scalars.scale if correct_weight else step.cost

    share, retained, leader = scalars.alpha / len(votes), (1 - scalars.alpha) / total_weight, 0
    for expert in range(len(votes)):
        if is_wrong(votes[expert], step):
            state.weights[expert] *= factor
            state.penalties[expert] += penalty
            state.losses[expert] += step.cost
            state.comparator_losses[expert] += step.cost
        leader = expert if state.penalties[expert] < state.penalties[leader] else leader
    switch_penalty = state.penalties[leader] - fall - math.log(share)
    stay_increment, leader_loss = -math.log1p(share - scalars.alpha) - fall, state.comparator_losses[leader]
    for expert in range(len(votes)):
        state.weights[expert] = state.weights[expert] * retained + share
        state.penalties[expert] += stay_increment
        if state.penalties[expert] > switch_penalty:
            state.penalties[expert], state.comparator_losses[expert] = switch_penalty, leader_loss


class CostFixedShare(CostVote):
    kernel, _weight_type = build_kernel(compute_vote, update_state), np.float64

    @property
    def best_loss(self) -> float:
        return float(self.state.comparator_losses[self.state.penalties.argmin()])

    def _initialize_weights(self) -> None:
        self.state.weights[:] = np.exp(-self.state.penalties)

    def _normalize_after_edit(self, index_map: ExpertIndexMap, new_penalty: float) -> float:
        weights, penalties = self.state.weights, self.state.penalties
        weights[index_map.is_new] = weights.max() * math.exp(-new_penalty)
        penalties[index_map.is_new] += new_penalty
        total_weight = math.fsum(weights)
        weights /= total_weight
        penalties += math.log(total_weight)
        return -math.log(total_weight)
