"""The Halving algorithm."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_learner.bounds import halving_bound
from stream_learner.experts.pool import Experts
from stream_learner.jit import inline_function
from stream_learner.learners.base import ExpertSummary
from stream_learner.learners.elimination import EliminationLearner, eliminate_hypotheses, record_contradiction
from stream_learner.learners.kernel_loop import LabelledStep, build_kernel, is_wrong
from stream_learner.learners.pac import PacStatement, compute_pac_bound
from stream_learner.rules.circuit import BLOCK_ROWS


class HalvingState(NamedTuple):
    survivors: np.ndarray  # the version space
    firing_votes: np.ndarray  # the votes of the `firing_count` survivors that vote True in this block
    scalars: np.ndarray  # `refuted_count` survivors await elimination, for the steps in `refuting_mask`


@inline_function
def compute_vote(state: HalvingState, votes: np.ndarray, bit: int) -> tuple[int, int]:
    """Give each member of the version space one vote."""
    scalars, positive_count = state.scalars[0], 0
    if scalars.firing_count < 0:
        _collect_firing_votes(state, votes)
    for index in range(scalars.firing_count):
        positive_count += state.firing_votes[index] & bit != 0
    return positive_count, scalars.survivor_count - scalars.refuted_count - positive_count


@inline_function
def update_state(state: HalvingState, votes: np.ndarray, step: LabelledStep) -> None:
    """Remove the vote of every wrong hypothesis. It is eliminated at the end of the block."""
    scalars, positive_count, negative_count = state.scalars[0], step.positive_weight, step.negative_weight
    wrong_count = negative_count if step.label else positive_count
    if positive_count and negative_count:
        for index in range(scalars.firing_count):
            vote_bits = state.firing_votes[index]
            state.firing_votes[index] = 0 if is_wrong(vote_bits, step) else vote_bits
        scalars.refuted_count += wrong_count
        scalars.refuting_mask |= step.bit
    elif wrong_count:
        scalars.survivor_count = scalars.refuted_count = scalars.refuting_mask = 0
        scalars.firing_count = -1
        record_contradiction(state, step)


@inline_function
def _start_block(state: HalvingState, votes: np.ndarray, start: int, stop: int) -> None:
    state.scalars[0].firing_count = -1  # invalidates `firing_votes`
    state.scalars[0].block_mask = -1 if stop - start == BLOCK_ROWS else (1 << stop - start) - 1


@inline_function
def _finish_block(state: HalvingState, votes: np.ndarray, positive_mask: int, labelled_mask: int) -> None:
    scalars = state.scalars[0]
    if scalars.refuted_count:
        eliminate_hypotheses(state, votes, positive_mask, scalars.refuting_mask)
        scalars.refuted_count = scalars.refuting_mask = 0


@inline_function
def _collect_firing_votes(state: HalvingState, votes: np.ndarray) -> None:
    """When positives are rare, few survivors vote True in a block, so each step reads only those."""
    firing_count, block_mask = 0, state.scalars[0].block_mask
    for index in range(state.scalars[0].survivor_count):
        state.firing_votes[np.uint64(firing_count)] = vote_bits = votes[state.survivors[index]] & block_mask
        firing_count += vote_bits != 0
    state.scalars[0].firing_count = firing_count


class Halving(EliminationLearner):
    """Predicts by a majority of the version space, and eliminates every hypothesis that a label refutes.

    A mistake at least halves the version space, so if one hypothesis is always right, the learner makes at
    most ⌊log₂ |H|⌋ mistakes.

    Parameters
    ----------
    experts
        The hypotheses: rules, River classifiers or functions of x.
    restart
        When an example would empty the version space, store it in `contradiction` and restart, so that the
        bound holds on any data. If False, the version space stays empty and `bound` becomes None.

    Examples
    --------
    >>> model = Halving([f"amount > {threshold}" for threshold in range(8)])
    >>> for amount in (4, 6, 5, 7, 2):
    ...     model.learn_one({"amount": amount}, amount > 5)
    >>> model.survivors, model.mistakes, model.bound
    (['amount > 5'], 1, 3)

    References
    ----------
    Littlestone (1988), Learning quickly when irrelevant attributes abound.
    """

    _kernel = build_kernel(compute_vote, update_state, _start_block, _finish_block)

    def __init__(self, experts: Experts, restart: bool = True) -> None:
        super().__init__(experts, restart)
        scalars = self._make_survivor_scalars(firing_count=0, block_mask=0, refuted_count=0, refuting_mask=0)
        survivors = np.arange(len(self.experts), dtype=np.uint32)
        self._state = HalvingState(survivors, np.zeros(len(survivors), np.int64), scalars)

    @property
    def classical_bound(self) -> int | None:
        return None if self._is_refuted else halving_bound(len(self.experts), self.restarts)

    @property
    def survivors(self) -> list[str]:
        """The version space: the hypotheses that fit every example since the last restart."""
        return [self.experts.get_name(index) for index in self._survivor_indices]

    def leaders(self, n: int = 10) -> list[ExpertSummary]:
        """Return the first `n` survivors. All have the same weight."""
        indices = self._survivor_indices
        return [self._summarize_expert(index, 1 / len(indices)) for index in indices[:n]]

    def pac(self, delta: float = 0.05) -> PacStatement | None:
        """Bound every survivor's true error by ln(|H|(r+1)(r+2)/δ) / m, with m examples since restart r.

        Returns None if m is too small, or if the experts themselves learn.
        """
        is_applicable = self.experts.is_fixed and not self._is_refuted
        example_count = self.labelled - self._get_scalar("contradicted_at") if is_applicable else 0
        union_size = len(self.experts) * (self.restarts + 1) * (self.restarts + 2)
        return compute_pac_bound("every survivor", union_size, example_count, delta)

    def explain(self) -> dict[str, Any]:
        details = {"survivors": len(self._survivor_indices), "leaders": self.leaders(), "pac": self.pac()}
        return super().explain() | details

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"experts": ["False", "empty_server_form_handler < 0.5", "https < 0.5 and is_popular < 1"]}
