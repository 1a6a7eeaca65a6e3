"""An optimisation of Weighted Majority that changes no score.

An expert keeps its weight only while it rarely disagrees with the leader. So an index lists the experts that
disagree with the leader on each step. Their weights give the vote, and if the leader is right, only their
losses change. Where disagreements are frequent, a pass over all the experts is faster, and is used instead.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_learner.jit import WORD_BITS, inline_function, popcount
from stream_learner.learners.expert_losses import find_argmin
from stream_learner.learners.kernel_loop import LabelledStep, is_wrong
from stream_learner.learners.weights import apply_prior_factor, look_up_weight, sum_positive_weights

MAX_INDEX_LENGTH = 2**18  # 1 MiB. With many experts, the index covers only a part of a block at a time.
MIN_VOTES_PER_DISAGREEMENT = 8
DISAGREEMENT_SCALARS = {
    "leader": 0,  # an expert with the minimum loss
    "block_length": 0,
    "counted_mask": 0,  # the steps whose disagreements have been counted
    "is_indexed": 0,  # whether those were few enough to index
}


class DisagreementIndex(NamedTuple):
    experts: np.ndarray  # a step's list is `experts[starts[step] : stops[step]]`
    starts: np.ndarray
    stops: np.ndarray
    pending_experts: np.ndarray  # this field and the next are scratch space
    pending_masks: np.ndarray


def make_disagreement_index(expert_count: int) -> DisagreementIndex:
    length = max(min(WORD_BITS * expert_count, MAX_INDEX_LENGTH), expert_count)
    return DisagreementIndex(
        experts=np.empty(length, np.uint32),
        starts=np.empty(WORD_BITS, np.uint32),
        stops=np.empty(WORD_BITS, np.uint32),
        pending_experts=np.empty(expert_count, np.uint32),
        pending_masks=np.empty(expert_count, np.int64),
    )


@inline_function
def invalidate_index(state: Any, votes: np.ndarray, start: int, stop: int) -> None:
    state.scalars[0].counted_mask, state.scalars[0].block_length = 0, stop - start


@inline_function
def sum_indexed_weights(state: Any, votes: np.ndarray, bit: int) -> int:
    """Return the total weight of the experts that vote True."""
    scalars, index, step = state.scalars[0], state.disagreements, popcount(bit - 1)
    if state.losses[scalars.leader] != scalars.min_loss:
        scalars.leader, scalars.counted_mask = find_argmin(state.losses), 0
    if not scalars.counted_mask & bit:
        _build_index(state, votes, step)
    if not scalars.is_indexed:
        return sum_positive_weights(state.weights, votes, bit)
    weight = 0
    for position in range(index.starts[step], index.stops[step]):
        weight += state.weights[index.experts[position]]
    return scalars.total_weight - weight if votes[scalars.leader] & bit else weight


@inline_function
def update_indexed_experts(state: Any, votes: np.ndarray, step: LabelledStep) -> bool:
    """Update the wrong experts' losses and weights, if the index lists them. Return whether it does."""
    scalars, index, step_index = state.scalars[0], state.disagreements, popcount(step.bit - 1)
    if not scalars.is_indexed or is_wrong(votes[scalars.leader], step):
        return False
    min_loss, total_weight = scalars.min_loss, scalars.total_weight
    for position in range(index.starts[step_index], index.stops[step_index]):
        expert = index.experts[position]
        state.losses[expert] = loss = state.losses[expert] + step.cost
        weight = look_up_weight(state.weight_table, loss - min_loss, False)
        weight = apply_prior_factor(weight, state.prior_factors[expert])
        state.weights[expert], total_weight = weight, total_weight + weight - state.weights[expert]
    scalars.total_weight = total_weight
    return True


@inline_function
def _build_index(state: Any, votes: np.ndarray, first_step: int) -> None:
    """Index as many steps from `first_step` as fit. The loops have no branch that depends on a vote."""
    scalars, index, leader_votes = state.scalars[0], state.disagreements, votes[state.scalars[0].leader]
    step_count = scalars.block_length - first_step
    if step_count * len(votes) > len(index.experts):
        step_count = len(index.experts) // len(votes)
    scalars.counted_mask = step_mask = (2 << step_count - 1) - 1 << first_step
    disagreement_count = pending_count = 0
    for expert in range(len(votes)):
        disagreement_count += popcount((votes[expert] ^ leader_votes) & step_mask)
    scalars.is_indexed = disagreement_count * MIN_VOTES_PER_DISAGREEMENT <= step_count * len(votes)
    if not scalars.is_indexed:
        return
    for offset in range(step_count):
        index.starts[first_step + offset] = index.stops[first_step + offset] = offset * len(votes)
    experts, masks = index.pending_experts, index.pending_masks
    for expert in range(len(votes) if disagreement_count else 0):
        mask = (votes[expert] ^ leader_votes) & step_mask
        experts[np.uint64(pending_count)], masks[np.uint64(pending_count)] = expert, mask
        pending_count += mask != 0
    while pending_count:  # each pass lists every pending expert under its earliest remaining step
        kept_count = 0
        for position in range(pending_count):
            pending_expert, mask = experts[position], masks[position]
            step, mask = np.uint64(popcount(~mask & mask - 1)), mask & mask - 1
            stop = index.stops[step]
            index.experts[stop], index.stops[step] = pending_expert, stop + 1
            experts[np.uint64(kept_count)], masks[np.uint64(kept_count)] = pending_expert, mask
            kept_count += mask != 0
        pending_count = kept_count
