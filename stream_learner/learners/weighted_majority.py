"""The Weighted Majority algorithm."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from stream_learner import bounds
from stream_learner.errors import InvalidInput
from stream_learner.experts.pool import Experts
from stream_learner.jit import inline_function
from stream_learner.learners import disagreements
from stream_learner.learners.active_set import ActiveSet
from stream_learner.learners.base import ExpertSummary
from stream_learner.learners.cost_weighted_majority import CostWeightedMajority
from stream_learner.learners.costs import Costs, has_max_cost, parse_costs
from stream_learner.learners.kernel_loop import LabelledStep, build_kernel, is_wrong
from stream_learner.learners.labels import UNLABELLED
from stream_learner.learners.serialization import ExpertIndexMap, SavedState
from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.learners.unbounded_costs import UnboundedCosts
from stream_learner.learners.weighted_vote import WeightedVoteLearner, add_dissent
from stream_learner.learners.weights import build_weight_table, recompute_weights


class WeightedMajorityState(NamedTuple):
    losses: np.ndarray
    weights: np.ndarray  # β to the power of each loss, relative to the minimum loss
    weight_table: np.ndarray
    prior_losses: np.ndarray  # the part of each loss that represents a lower prior, under `head_start`
    prior_factors: np.ndarray  # the fractional remainder of that part, as a weight factor from β to 1
    disagreements: disagreements.DisagreementIndex
    scalars: np.ndarray


@inline_function
def compute_vote(state: WeightedMajorityState, votes: np.ndarray, bit: int) -> tuple[int, int]:
    """Return the total weights of the experts that vote True and of those that vote False."""
    if not state.scalars[0].total_weight:
        recompute_weights(state)
    positive_weight = disagreements.sum_indexed_weights(state, votes, bit)
    return positive_weight, state.scalars[0].total_weight - positive_weight


@inline_function
def update_state(state: WeightedMajorityState, votes: np.ndarray, step: LabelledStep) -> None:
    """Multiply every wrong expert's weight by β, by adding to its loss."""
    add_dissent(state, step)
    if disagreements.update_indexed_experts(state, votes, step):
        return
    min_loss, any_cost = 2**62, 0
    for expert in range(len(state.losses)):
        cost = step.cost if is_wrong(votes[expert], step) else 0
        state.losses[expert] = loss = state.losses[expert] + cost
        min_loss, any_cost = loss if loss < min_loss else min_loss, any_cost | cost
    if any_cost:
        state.scalars[0].min_loss, state.scalars[0].total_weight = min_loss, 0  # 0 invalidates `weights`


class WeightedMajority(WeightedVoteLearner):
    """Predicts by a weighted vote, and multiplies the weight of every wrong expert by β.

    On any data, if the best of n experts makes k mistakes, the learner makes at most
    (k ln(1/β) + ln n) / ln(2/(1+β)), which is 2.41 (k + log₂ n) at β = ½. That is `classical_bound`.
    It also makes at most k + ln n / ln(1/β) + `dissent`, which is `tight_bound`. `bound` is the minimum.

    Parameters
    ----------
    experts
        Rules, River classifiers or functions of x.
    beta
        The factor applied to a wrong expert's weight.
    costs
        The cost of each type of error, as a number or an expression of the rule language, such as
        `{"false_negative": "amount", "false_positive": "max(5, 0.1 * amount)"}`. `bound` is then a bound on
        `cost`. A wrong expert's weight is multiplied by β^(cost / `typical`), where the key `typical`
        is estimated from the first 100 examples by default. With the key `max`, or with only integers up to
        10,000, the divisor is the maximum cost, and `classical_bound` applies too.
    head_start
        Fractions of the initial weight, by rule or expert name, such as `{"vendor_score > 0.9": 0.5}`.
        The other experts share the remainder. Against an expert with a fraction p, ln(1/p) replaces ln n.

    Examples
    --------
    >>> model = WeightedMajority(["amount > 500", "country != 'US'", "False"])
    >>> for amount, country, fraud in [(900, "US", True), (20, "FR", False), (700, "US", True)]:
    ...     model.learn_one({"amount": amount, "country": country}, fraud)
    >>> model.best_expert.name, model.mistakes, round(model.bound, 2)
    ('amount > 500', 1, 2.84)

    References
    ----------
    Littlestone and Warmuth (1994), The weighted majority algorithm.
    """

    _kernel = build_kernel(compute_vote, update_state, disagreements.invalidate_index)
    _runner_class = ActiveSet
    _update_parameters: ClassVar = {"beta": "beta", "costs": "_costs"}
    _saved_arrays: ClassVar = {"losses": "losses", "handicaps": "prior_losses", "factors": "prior_factors"}
    _saved_scalars: ClassVar = {"dissent": "dissent", "first_weight": "initial_weight", "edits": "edit_count"}

    def __init__(
        self,
        experts: Experts,
        beta: float = 0.5,
        costs: Costs | Mapping[str, Any] | None = None,
        head_start: Mapping[str, float] | None = None,
    ) -> None:
        if not 0 < beta <= 0.9999:
            raise InvalidInput(f"beta must be above 0 (which is Halving) and at most 0.9999, got {beta!r}")
        self.beta, self.costs, self.head_start = beta, costs, head_start
        self._costs = parse_costs(costs, Costs) if has_max_cost(costs) else parse_costs(costs, UnboundedCosts)
        super().__init__(experts)
        if isinstance(self._costs, UnboundedCosts):
            self._set_cost_vote(
                CostWeightedMajority(-np.log(self._compute_priors()), beta, self._costs.typical)
            )
            return
        expert_count, max_cost = len(self.experts), self._costs.max_cost
        if head_start and expert_count**2 / beta > 2.0**41:  # rounding would exceed ROUNDING_ALLOWANCE
            raise InvalidInput(f"beta = {beta} is too small for head_start with {expert_count:,} experts")
        priors = self._compute_priors()
        weights, log_weight_per_loss = priors / priors.max(), math.log(beta) / max_cost
        prior_losses = (np.log(weights) / log_weight_per_loss).astype(np.int64)
        self._state = WeightedMajorityState(
            losses=prior_losses.copy(),
            weights=np.zeros(expert_count, np.int64),
            weight_table=build_weight_table(expert_count, float(beta), max_cost),
            prior_losses=prior_losses,
            prior_factors=weights / np.exp(log_weight_per_loss * prior_losses),
            disagreements=disagreements.make_disagreement_index(expert_count),
            scalars=self._make_vote_scalars(
                min_loss=0, initial_weight=float(weights.sum()), **disagreements.DISAGREEMENT_SCALARS
            ),
        )

    def _get_comparator(self) -> tuple[float, float]:
        """Both bounds are against the leader. Its prior is split between a factor and a part of its loss."""
        prior_factor = self._state.prior_factors.item(self._find_leader())
        return self._get_scalar("initial_weight") / prior_factor, self._get_scalar("min_loss")

    def _get_comparator_loss(self) -> int:
        return int(self._get_scalar("min_loss") - self._state.prior_losses.item(self._find_leader()))

    def _convert_state(self) -> CostWeightedMajority:
        state, max_cost = self._state, self._costs.max_cost
        penalties = state.losses * (-math.log(self.beta) / max_cost) - np.log(state.prior_factors)
        cost_vote = CostWeightedMajority(penalties, self.beta, max_cost)
        cost_vote.state.losses[:] = state.losses - state.prior_losses
        return cost_vote

    @property
    def best_expert(self) -> ExpertSummary:
        return super().best_expert if self._cost_vote else self.leaders(1)[0]

    @property
    def best_expert_loss(self) -> tuple[str, float]:
        if self._cost_vote:
            return super().best_expert_loss
        return self.experts.get_name(self._find_leader()), self.best_loss

    def leaders(self, n: int = 10) -> list[ExpertSummary]:
        """Return the `n` experts with the highest weights. Ties are in pool order."""
        if self._cost_vote:
            return super().leaders(n)
        weights, state = self._compute_weights(), self._state
        losses, prior_losses, prior_factors = state.losses, state.prior_losses, state.prior_factors
        last_rank, loss_field = min(n, len(losses)) - 1, self._loss_field
        candidates = np.flatnonzero(losses <= np.partition(losses, last_rank)[last_rank])
        top = candidates[np.lexsort((-prior_factors[candidates], losses[candidates]))[:n]]
        loss_fields = {index: {loss_field: int(losses[index] - prior_losses[index])} for index in top}
        return [self._summarize_expert(index, weights[index], **loss) for index, loss in loss_fields.items()]

    def compute_costs(self, batch: LearnerBatch) -> np.ndarray | None:
        if not self.costs or self._cost_vote:
            return None
        labels = np.frombuffer(batch.labels, np.uint8)
        costs = self._costs.build_cost_function(self._schema)(batch.rows, len(batch))
        return np.where(labels == UNLABELLED, 0, np.where(labels, costs[:, 1], costs[:, 0]))

    def _load_integer_state(self, saved: SavedState, index_map: ExpertIndexMap) -> None:
        """New experts copy the retained leader, with extra loss: together they have at most ¼ its weight."""
        losses, factors = np.frombuffer(saved["losses"], np.int64), np.frombuffer(saved["factors"])
        has_min_loss = losses == losses[index_map.find_retained_minimum(losses)]
        leader = index_map.find_retained_minimum(np.where(has_min_loss, -factors, np.inf))
        self._load_fields(saved, index_map, template_index=leader)
        state = self._state
        if index_map.new_count:
            extra_loss = bounds.newcomer_gap(index_map.new_count, self.beta, self._costs.max_cost)
            state.losses[index_map.is_new] += extra_loss
            state.scalars["edit_count"] += 1
        state.scalars["min_loss"], state.scalars["total_weight"] = state.losses.min(), 0

    def _find_leader(self) -> int:
        self._flush_updates()
        return cast(ActiveSet, self._get_runner()).find_leader()

    def _compute_weights(self) -> np.ndarray:
        self._sync_state()
        if self._cost_vote:
            return np.asarray(self._state.weights / self._state.weights.sum())
        state, factors = self._state, self._state.prior_factors
        weights = state.weight_table.take(state.losses - self._get_scalar("min_loss"), mode="clip")
        weights = np.where(factors == 1, weights, (weights * factors).astype(np.int64))
        return np.asarray(weights / int(weights.sum()))

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        experts = ["False", "empty_server_form_handler < 0.5", "https < 0.5 and is_popular < 1"]
        yield {"experts": experts}
        yield {"experts": experts, "costs": {"false_negative": "age_of_domain", "max": 3}}
        yield {"experts": experts, "costs": {"false_negative": "1 + 2.5 * age_of_domain"}}
