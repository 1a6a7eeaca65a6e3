"""The Fixed Share algorithm."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from stream_learner import bounds
from stream_learner.errors import InvalidInput
from stream_learner.experts.pool import Experts
from stream_learner.jit import copy_aligned, inline_function
from stream_learner.learners import weight_sums
from stream_learner.learners.best_sequence import UNITS_PER_MISTAKE, convert_to_path_units, extend_paths
from stream_learner.learners.cost_fixed_share import CostFixedShare
from stream_learner.learners.costs import parse_costs
from stream_learner.learners.kernel_loop import LabelledStep, build_kernel
from stream_learner.learners.serialization import ExpertIndexMap, SavedState
from stream_learner.learners.unbounded_costs import UnboundedCosts
from stream_learner.learners.weighted_vote import WeightedVoteLearner, add_dissent


class FixedShareState(NamedTuple):
    weights: np.ndarray  # sum to 1
    losses: np.ndarray
    path_costs: np.ndarray  # for the bound: the cost of the best sequence that ends with each expert
    path_mistakes: np.ndarray  # the mistakes of that sequence
    cached_sums: np.ndarray
    scalars: np.ndarray


@inline_function
def compute_vote(state: FixedShareState, votes: np.ndarray, bit: int) -> tuple[int, int]:
    """Return the total weights of the experts that vote True and of those that vote False."""
    positive_weight = weight_sums.sum_float_weights(state, votes, bit)
    return positive_weight, state.scalars[0].total_weight - positive_weight


@inline_function
def update_state(state: FixedShareState, votes: np.ndarray, step: LabelledStep) -> None:
    """Multiply every wrong expert's weight by β, normalise, and redistribute α of the weight equally."""
    add_dissent(state, step)
    beta, alpha = state.scalars[0].beta, state.scalars[0].alpha
    positive_factor, negative_factor = (1.0, beta) if step.label else (beta, 1.0)
    total_weight = step.positive_weight * positive_factor + step.negative_weight * negative_factor
    scale = (1 - alpha) * weight_sums.FIXED_POINT_SCALE / total_weight
    factors = negative_factor * scale, positive_factor * scale
    weight_sums.rescale_weights(state, votes, step, factors, alpha / len(state.weights))


class FixedShare(WeightedVoteLearner):
    """Weighted Majority that redistributes a fraction of the weight, so that any expert can recover.

    After each label, wrong experts' weights are multiplied by β, the weights are normalised, and each weight
    p becomes (1 − α) p + α/n. On any data, if a sequence of experts makes k mistakes with m switches in T
    labels, the learner makes at most about (k ln(1/β) + ln n + m ln(n/α) + αT) / ln(2/(1+β)). That is
    `classical_bound`. `tight_bound` divides by ln(1/β) instead and adds `dissent`. `bound` is the minimum.

    Parameters
    ----------
    experts
        Rules, River classifiers or functions of x.
    beta
        The factor applied to a wrong expert's weight.
    alpha
        The fraction of the weight that is redistributed. Set it near the expected switches per label.
    head_start
        Fractions of the initial weight, by rule or expert name, such as `{"vendor_score > 0.9": 0.5}`.
        The other experts share the remainder. Against an expert with a fraction p, ln(1/p) replaces ln n.
    costs
        The cost of each type of error, as in `WeightedMajority`, but with no `max`. A wrong expert's weight
        is then multiplied by β^(cost / `typical`), and `bound` is a bound on `cost`.

    Examples
    --------
    >>> model = FixedShare(["hour < 6", "hour >= 18"])
    >>> for day in range(200):
    ...     model.learn_one({"hour": 3}, day < 100)
    >>> model.leaders(1)[0].name, model.mistakes, round(model.classical_bound, 2), model.best_expert.mistakes
    ('hour >= 18', 21, 52.84, 100)

    References
    ----------
    Herbster and Warmuth (1998), Tracking the best expert.
    """

    _kernel = build_kernel(compute_vote, update_state, weight_sums.invalidate_sums, extend_paths)
    _update_parameters: ClassVar = {"beta": "beta", "alpha": "alpha", "costs": "_costs"}
    _saved_arrays: ClassVar = {
        "weights": "weights",
        "losses": "losses",
        "paths": "path_costs",
        "slips": "path_mistakes",
    }
    _saved_scalars: ClassVar = {
        "dissent": "dissent",
        "first_experts": "initial_expert_count",
        "edits": "edit_count",
        "edited_at": "labels_before_edit",  # up to the latest edit of the pool
        "stayed": "stay_cost_before_edit",  # the sum of `bounds.stay_cost` over those labels
    }

    def __init__(
        self,
        experts: Experts,
        beta: float = 0.5,
        alpha: float = 1e-6,
        head_start: Mapping[str, float] | None = None,
        costs: Mapping[str, Any] | None = None,
    ) -> None:
        # Normalising amplifies the vote's rounding error by up to 1/β. These limits keep the error within
        # ROUNDING_ALLOWANCE, and prevent weights from underflowing.
        if not 0.001 <= beta <= 0.9999:
            raise InvalidInput(f"beta must be from 0.001 to 0.9999, got {beta!r}")
        if not 1e-100 <= alpha < 1:
            raise InvalidInput(f"alpha must be in [1e-100, 1), got {alpha!r}; for 0, use Weighted Majority")
        self.beta, self.alpha, self.head_start, self.costs = beta, alpha, head_start, costs
        if costs:
            self._costs = parse_costs(costs, UnboundedCosts)
        super().__init__(experts)
        expert_count, priors = len(self.experts), self._compute_priors()
        if isinstance(self._costs, UnboundedCosts):
            self._set_cost_vote(CostFixedShare(-np.log(priors), beta, self._costs.typical, alpha))
            return
        path_costs = convert_to_path_units(np.log(priors / (1 / expert_count)) / math.log(beta))
        self._state = FixedShareState(
            weights=copy_aligned(priors),
            losses=np.zeros(expert_count, np.int64),
            path_costs=path_costs,
            path_mistakes=np.zeros(expert_count, np.int64),
            cached_sums=np.zeros(weight_sums.SUM_CACHE_LENGTH, np.int64),
            scalars=self._make_vote_scalars(
                alpha=float(alpha),
                switch_cost=int(convert_to_path_units(bounds.switch_cost(expert_count, beta, alpha))),
                leader=int(path_costs.argmin()),
                cached_mask=0,
                initial_expert_count=expert_count,
                labels_before_edit=0,
                stay_cost_before_edit=0.0,
            ),
        )

    def _get_comparator(self) -> tuple[float, float]:
        """Both bounds are against the best sequence. Its loss includes the costs of switching and staying."""
        get_scalar, stay_cost = self._get_scalar, bounds.stay_cost(len(self.experts), self.beta, self.alpha)
        stay_count = max(self.labelled - get_scalar("labels_before_edit") - 1, 0)
        total_stay_cost = get_scalar("stay_cost_before_edit") + stay_count * stay_cost
        path_cost = self._state.path_costs.item(get_scalar("leader")) / UNITS_PER_MISTAKE
        return get_scalar("initial_expert_count"), path_cost + total_stay_cost

    def _convert_state(self) -> CostFixedShare:
        state = self._state
        cost_vote = CostFixedShare(-np.log(state.weights), self.beta, 1, self.alpha)
        cost_vote.state.losses[:], cost_vote.state.comparator_losses[:] = state.losses, state.path_mistakes
        return cost_vote

    def _get_comparator_loss(self) -> int:
        return int(self._state.path_mistakes.item(self._get_scalar("leader")))

    def _load_integer_state(self, saved: SavedState, index_map: ExpertIndexMap) -> None:
        """New experts share ¼ of the highest retained weight, and continue the best retained sequence."""
        state, is_new, find_minimum = self._state, index_map.is_new, index_map.find_retained_minimum
        weights, losses = np.frombuffer(saved["weights"]), np.frombuffer(saved["losses"], np.int64)
        self._load_fields(saved, index_map, find_minimum(np.frombuffer(saved["paths"], np.int64)))
        if new_count := index_map.new_count:
            fraction = (bounds.MAX_EDIT_GROWTH - 1) / new_count
            state.weights[is_new] = weights[find_minimum(-weights)] * fraction
            state.path_costs[is_new] += convert_to_path_units(math.log(fraction, self.beta))
            state.losses[is_new] = losses[find_minimum(losses)] + bounds.newcomer_gap(new_count, self.beta)
            state.scalars["edit_count"] += 1
        if index_map.is_edited:
            state.weights[:] /= math.fsum(state.weights)
            stay_cost = bounds.stay_cost(index_map.saved_count, self.beta, self.alpha)
            state.scalars["stay_cost_before_edit"] += (saved["labelled"] - saved["edited_at"]) * stay_cost
            state.scalars["labels_before_edit"] = saved["labelled"]
        state.scalars["leader"] = state.path_costs.argmin()

    def _compute_weights(self) -> np.ndarray:
        self._sync_state()
        return np.asarray(self._state.weights)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"experts": ["False", "empty_server_form_handler < 0.5", "is_popular < 1"], "alpha": 0.01}
