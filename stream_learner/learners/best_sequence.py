"""Tracks the best sequence of experts, which is the comparator in Fixed Share's bound.

An expert's path cost is the minimum loss of any sequence that ends with that expert, including a cost for
each switch. While the leader makes no mistake, the cost of switching from it is constant, so a whole run of
labels is processed at once. Costs are integers, so the result does not depend on where runs are split.
"""

from typing import Any

import numpy as np

from stream_learner.jit import inline_function
from stream_learner.learners.expert_losses import count_errors, find_argmin

UNITS_PER_MISTAKE = 2**24
NO_LIMIT = 2**63 - 1


def convert_to_path_units(mistakes: Any) -> Any:
    """Round up, which can only loosen the bound."""
    return np.ceil(mistakes * UNITS_PER_MISTAKE).astype(np.int64)


@inline_function
def extend_paths(state: Any, votes: np.ndarray, positive_mask: int, labelled_mask: int) -> None:
    """Update every expert's loss and path with the labelled steps of a block."""
    scalars, costs, path_mistakes = state.scalars[0], state.path_costs, state.path_mistakes
    is_leader_mistake = False
    while labelled_mask or is_leader_mistake:
        leader_errors = (votes[scalars.leader] ^ positive_mask) & labelled_mask
        first_error = leader_errors & -leader_errors
        correct_run = labelled_mask & (first_error - 1)
        # The leader's mistake is processed alone. Switches are applied next, once the new leader is known.
        is_leader_mistake = not (correct_run or is_leader_mistake)
        step_mask = first_error if is_leader_mistake else correct_run
        limit = NO_LIMIT if is_leader_mistake else costs[scalars.leader] + scalars.switch_cost
        leader_mistakes = path_mistakes[scalars.leader]
        for expert in range(len(costs)):
            error_count = count_errors(votes[expert] ^ positive_mask, step_mask)
            cost, count = costs[expert] + error_count * UNITS_PER_MISTAKE, path_mistakes[expert] + error_count
            costs[expert], path_mistakes[expert] = (cost, count) if cost < limit else (limit, leader_mistakes)
            state.losses[expert] += error_count
        if is_leader_mistake:
            scalars.leader = find_argmin(costs)
        labelled_mask ^= step_mask
