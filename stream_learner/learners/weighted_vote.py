"""The code that Weighted Majority and Fixed Share have in common: priors, dissent, bounds and `inherit`.

Each has its own state while losses are bounded integers. With unbounded costs or sample weights, the state is
that of a CostVote.
"""

import abc
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self, cast

import msgspec
import numpy as np

from stream_learner import bounds
from stream_learner.errors import InvalidInput, StateError
from stream_learner.features.values import Features
from stream_learner.jit import inline_function
from stream_learner.learners.cost_vote import CostVote, CostVoteRunner
from stream_learner.learners.expert_losses import LossTracker
from stream_learner.learners.kernel_loop import KernelRunner, LabelledStep
from stream_learner.learners.serialization import ExpertIndexMap, SavedState
from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.learners.unbounded_costs import fill_missing_costs

MIN_PRIOR = 1e-9
Prior = Annotated[float, msgspec.Meta(ge=MIN_PRIOR, le=1)]
_compute_dissent = inline_function(bounds.dissent_of)


@inline_function
def add_dissent(state: Any, step: LabelledStep) -> None:
    """Add the term for the weight that voted against the prediction. `step.label` is never read."""
    scalars, positive, negative = state.scalars[0], step.positive_weight, step.negative_weight
    # Each expert's integer weight can have been rounded down by one unit.
    minority_weight = (negative if positive > negative else positive) + scalars.expert_count
    fraction = minority_weight / (positive + negative)
    if fraction != scalars.last_fraction or step.prediction_cost != scalars.last_cost:  # logarithms are slow
        scalars.last_fraction, scalars.last_cost = fraction, step.prediction_cost
        scalars.last_dissent = _compute_dissent(
            fraction, scalars.beta, step.prediction_cost / scalars.max_cost
        )
    scalars.dissent += scalars.last_dissent


class WeightedVoteLearner(LossTracker):
    accepts_sample_weights = True
    beta: float
    costs: Any
    head_start: Mapping[str, float] | None
    _update_parameters: ClassVar[dict[str, str]]  # the attribute of each parameter that `inherit` compares
    _cost_vote: CostVote | None = None

    @abc.abstractmethod
    def _convert_state(self) -> CostVote:
        """Return a CostVote with the present weights and losses."""

    @abc.abstractmethod
    def _get_comparator_loss(self) -> int:
        """Return `best_loss`, if there is no CostVote."""

    @abc.abstractmethod
    def _load_integer_state(self, saved: SavedState, index_map: ExpertIndexMap) -> None:
        """Do the work of `_load_pool`, if there is no CostVote."""

    @abc.abstractmethod
    def _get_comparator(self) -> tuple[float, float]:
        """Return the n and k of the bounds: the inverse of the comparator's prior, and its loss."""

    @property
    def classical_bound(self) -> float | None:
        """The textbook bound. It needs an upper limit on the costs, and is None without one."""
        if self._cost_vote:
            return None
        max_cost, edit_count = self._get_scalar("max_cost"), self._get_scalar("edit_count")
        return bounds.weighted_majority_bound(*self._get_comparator(), self.beta, max_cost, edit_count)

    @property
    def tight_bound(self) -> float:
        if cost_vote := self._get_cost_vote():
            return cost_vote.bound
        max_cost, edit_count = self._get_scalar("max_cost"), self._get_scalar("edit_count")
        return bounds.tight_bound(*self._get_comparator(), self.dissent, self.beta, max_cost, edit_count)

    @property
    def dissent(self) -> float:
        cost_vote = self._get_cost_vote()
        return cost_vote.get_scalar("dissent") if cost_vote else float(self._get_scalar("dissent"))

    @property
    def best_loss(self) -> float:
        cost_vote = self._get_cost_vote()
        return cost_vote.best_loss if cost_vote else self._get_comparator_loss()

    @property
    def cost(self) -> float:
        """The total cost of the learner's mistakes. Without `costs` or a sample weight, each costs 1."""
        return cast(float, self._get_scalar("cost") + self._served_votes.extra_cost)

    @property
    def _loss_field(self) -> str:
        return "cost" if self.costs or self._cost_vote else "mistakes"

    def inherit(self, old: Self) -> None:
        """Load the state of `old`, which may have another pool. Retained experts keep their weight ratios."""
        if type(old) is not type(self):
            raise InvalidInput(f"old must be a {type(self).__name__}, got {type(old).__name__}")
        for parameter, attribute in self._update_parameters.items():
            if (actual := getattr(old, attribute)) != (expected := getattr(self, attribute)):
                raise InvalidInput(f"old must have the same {parameter}: expected {expected}, got {actual}")
        self.load_state(old.dump_state())

    def _compute_mistake_costs(self, x: Features) -> list[float]:
        costs = self._costs.build_cost_function(self._schema)(self._schema.encode_row(x), 1)
        if self._cost_vote and costs.dtype == np.float64:  # integer costs are never missing
            fill_missing_costs(costs, np.array([False]), self._cost_vote.state.cost_means)
        return cast(list[float], costs[0].tolist())

    def _get_cost_vote(self) -> CostVote | None:
        self._flush_updates()
        return self._cost_vote

    def _set_cost_vote(self, cost_vote: CostVote) -> None:
        self._reset_runner()
        counters = {name: self._get_scalar(name) for name in self._counters.dtype.names or ()}
        self._counters = self._make_scalars(**counters | {"cost": float(counters["cost"])})
        self._cost_vote, self._state = cost_vote, cost_vote.state

    def _select_runner(self) -> tuple[type[KernelRunner], Any]:
        return (CostVoteRunner, type(self._cost_vote).kernel) if self._cost_vote else super()._select_runner()

    def _process_chunk(self, rows: np.ndarray, batch: LearnerBatch, chunk: slice) -> np.ndarray:
        """A sample weight multiplies the costs of its step. The first that is not 1 starts a CostVote."""
        if batch.sample_weights is None or not (is_weighted := batch.sample_weights[chunk] != 1).any():
            return super()._process_chunk(rows, batch, chunk)
        # The state is converted at that exact step, so that the result does not depend on the batching.
        split = chunk.start + int(is_weighted.argmax())
        head, tail = slice(chunk.start, split), slice(split, chunk.stop)
        head_scores = super()._process_chunk(rows, batch, head) if split > chunk.start else np.empty(0)
        if not self._cost_vote:
            self._sync_state()
            cost_vote = self._convert_state()
            scalars = cost_vote.state.scalars
            scalars["dissent"] = self.dissent * self._costs.max_cost
            scalars["potential"] = (self.tight_bound - cost_vote.bound) / bounds.ROUNDING_ALLOWANCE
            self._set_cost_vote(cost_vote)
        runner = cast(CostVoteRunner, self._get_runner())
        votes = self._get_circuit().evaluate(rows[tail], batch.columns)
        tail_scores = runner.process_votes(votes, rows[tail], batch.labels[tail], batch.sample_weights[tail])
        return np.concatenate([head_scores, tail_scores])

    def _dump_pool(self) -> SavedState:
        return self._cost_vote.dump_state() if self._cost_vote else super()._dump_pool()

    def _load_pool(self, saved: SavedState, index_map: ExpertIndexMap) -> None:
        if "cost_vote" in saved:
            cost_vote = self._cost_vote or self._convert_state()
            cost_vote.load_state(saved, index_map)
            self._set_cost_vote(cost_vote)
        elif self._cost_vote:
            raise StateError(
                "a learner with unbounded costs or sample weights cannot load a state that has neither"
            )
        else:
            self._load_integer_state(saved, index_map)

    def _make_vote_scalars(self, **values: float) -> np.ndarray:
        values |= {"expert_count": len(self.experts), "max_cost": self._costs.max_cost}
        values |= {"last_fraction": 0.0, "last_cost": 0, "last_dissent": 0.0}
        return self._make_scalars(total_weight=0, dissent=0.0, edit_count=0, beta=float(self.beta), **values)

    def _compute_priors(self) -> np.ndarray:
        """Return the initial weights, which sum to 1. Experts not in `head_start` share the rest equally."""
        priors = np.zeros(len(self.experts))
        try:
            for name, prior in msgspec.convert(self.head_start or {}, dict[str, Prior]).items():
                priors[self.experts.find_index(name)] += prior
        except (msgspec.ValidationError, InvalidInput) as error:
            raise InvalidInput(f"head_start: {error}") from None
        remainder, unlisted_count = 1 - priors.sum(), int(np.count_nonzero(priors == 0))
        if remainder < MIN_PRIOR if unlisted_count else abs(remainder) > MIN_PRIOR:
            expected = "less than 1" if unlisted_count else "1 when every expert is listed"
            raise InvalidInput(f"head_start: the values must sum to {expected}, got {priors.sum():.10g}")
        return np.where(priors, priors, remainder / max(unlisted_count, 1))
