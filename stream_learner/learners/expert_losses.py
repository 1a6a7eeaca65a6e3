"""Ranks experts by their losses and weights."""

from typing import Any

import numpy as np

from stream_learner.jit import inline_function, popcount
from stream_learner.learners.base import ExpertSummary
from stream_learner.learners.pool_learner import PoolLearner


@inline_function
def find_argmin(values: np.ndarray) -> int:
    """Return the index of the first minimum. numba's `argmin` is slow to compile and to run."""
    minimum, min_index = values[0], 0
    for index in range(len(values)):
        minimum = values[index] if values[index] < minimum else minimum
    while values[min_index] != minimum:
        min_index += 1
    return min_index


@inline_function
def count_errors(error_mask: int, step_mask: int) -> int:
    """Count the bits of `error_mask` within `step_mask`. In a loop, the case of one step is much faster."""
    if step_mask & step_mask - 1:
        return popcount(error_mask & step_mask)  # type: ignore[no-any-return]
    return 1 if error_mask & step_mask else 0


class LossTracker(PoolLearner):
    """A learner whose state has `losses`: the loss of each expert on all the examples."""

    @property
    def _loss_field(self) -> str:
        """The field of ExpertSummary that holds a loss."""
        return "mistakes"

    @property
    def best_expert(self) -> ExpertSummary:
        """The expert with the lowest loss so far. It need not have the highest weight."""
        weights = self._compute_weights()
        return self._summarize_loss(self._state.losses.argmin(), weights)

    @property
    def best_expert_loss(self) -> tuple[str, float]:
        self._sync_state()
        index = int(self._state.losses.argmin())
        return self.experts.get_name(index), self._state.losses.item(index)

    def leaders(self, n: int = 10) -> list[ExpertSummary]:
        """Return the `n` experts with the highest weights. Ties are ordered by lowest loss."""
        weights, losses = self._compute_weights(), self._state.losses
        rank = min(max(n, 1), len(weights))
        candidates = np.flatnonzero(weights >= np.partition(weights, -rank)[-rank])
        top = candidates[np.lexsort((losses[candidates], -weights[candidates]))[:n]]
        return [self._summarize_loss(index, weights) for index in top]

    def _summarize_loss(self, index: int, weights: np.ndarray) -> ExpertSummary:
        loss = {self._loss_field: self._state.losses.item(index)}
        return self._summarize_expert(index, weights[index], **loss)

    def explain(self) -> dict[str, Any]:
        return {"leaders": self.leaders()}
