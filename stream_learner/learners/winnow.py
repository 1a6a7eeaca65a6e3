"""The Winnow algorithm."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from stream_learner.bounds import winnow_bound
from stream_learner.experts.pool import Experts
from stream_learner.jit import inline_function
from stream_learner.learners.disjunction import ComparatorDisjunction, make_comparator, update_comparator
from stream_learner.learners.expert_losses import LossTracker
from stream_learner.learners.kernel_loop import LabelledStep, build_kernel
from stream_learner.learners.serialization import ExpertIndexMap, SavedState, decode_expert_indices
from stream_learner.learners.weight_sums import SUM_CACHE_LENGTH, invalidate_sums, sum_integer_weights


class WinnowState(NamedTuple):
    exponents: np.ndarray  # log₂ of each weight: a float halved 1,075 times would stay 0 permanently
    weights: np.ndarray  # in fixed point, with units of 2^-fraction_bits; 0 if less than one unit
    losses: np.ndarray
    comparator: ComparatorDisjunction
    cached_sums: np.ndarray
    scalars: np.ndarray


@inline_function
def compute_vote(state: WinnowState, votes: np.ndarray, bit: int) -> tuple[int, int]:
    """Predict True if the weights of the rules that fire sum to at least the number of rules."""
    rule_count, fraction_bits = len(state.weights), state.scalars[0].fraction_bits
    threshold, weight = rule_count << fraction_bits, sum_integer_weights(state, votes, bit)
    if 0 < threshold - weight < rule_count:
        weight += _sum_underflowed_weights(state.exponents, votes, bit, -fraction_bits)
    return weight, threshold - 1


@inline_function
def update_state(state: WinnowState, votes: np.ndarray, step: LabelledStep) -> None:
    """On a false negative, double the weights of the rules that fired. On a false positive, halve them."""
    if (step.positive_weight > step.negative_weight) != step.label:
        change, fraction_bits = 1 if step.label else -1, state.scalars[0].fraction_bits
        for rule in range(len(state.weights)):
            exponent = state.exponents[rule] + (change if votes[rule] & step.bit else 0)
            state.exponents[rule] = exponent
            state.weights[rule] = 1 << exponent + fraction_bits if exponent >= -fraction_bits else 0
        state.scalars[0].cached_mask = 0


@inline_function
def _sum_underflowed_weights(exponents: np.ndarray, votes: np.ndarray, bit: int, unit_exponent: int) -> int:
    """Sum the firing rules' weights that are below one unit, 32 bits at a time. Return the whole units."""
    carry, low_exponent = 0, unit_exponent
    for rule in range(len(exponents)):
        while exponents[rule] < low_exponent:
            low_exponent -= 32
    while low_exponent < unit_exponent:
        for rule in range(len(exponents)):
            if votes[rule] & bit and 0 <= exponents[rule] - low_exponent < 32:
                carry += 1 << exponents[rule] - low_exponent
        carry, low_exponent = carry >> 32, low_exponent + 32
    return carry


class Winnow(LossTracker):
    """Learns a disjunction (OR) of a few rules out of many.

    Every weight starts at 1. The prediction is True when the weights of the rules that fire sum to n or more.
    A false negative doubles those weights, and a false positive halves them. On any data and for any r of the
    n rules, the learner makes at most 3 (r ⌈log₂ n⌉ + A) + 1 mistakes, where A counts the positives on which
    none of the r rules fires, plus each rule's false positives. `bound` uses the rules in `disjunction`.

    Parameters
    ----------
    experts
        Rules, River classifiers or functions of x.

    Examples
    --------
    >>> model = Winnow([f"shop == {shop}" for shop in range(16)])
    >>> for visit in range(400):
    ...     model.learn_one({"shop": visit % 16}, visit % 16 in (3, 7))
    >>> model.disjunction, model.mistakes, model.bound
    (['shop == 3', 'shop == 7'], 8, 25)

    References
    ----------
    Littlestone (1988), Learning quickly when irrelevant attributes abound.
    """

    _kernel = build_kernel(compute_vote, update_state, invalidate_sums, update_comparator)
    _saved_arrays: ClassVar = {
        "exponents": "exponents",
        "losses": "losses",
        "alarms": "comparator.false_positives",
        "memory": "comparator.history",
    }
    _saved_scalars: ClassVar = {
        "positives": "positive_count",
        "missed": "false_negatives",  # of the comparator
        "since_choice": "labels_since_selection",
        "wait": "selection_gap",
    }

    def __init__(self, experts: Experts) -> None:
        super().__init__(experts)
        rule_count = len(self.experts)
        max_exponent = (rule_count - 1).bit_length()  # ⌈log₂ n⌉
        fraction_bits = 61 - 2 * max_exponent  # keeps the sum of all weights and the threshold within int64
        counters = dict.fromkeys([*self._saved_scalars.values(), "selected_count", "cached_mask"], 0)
        self._state = WinnowState(
            exponents=np.zeros(rule_count, np.int64),
            weights=np.full(rule_count, 1 << fraction_bits),
            losses=np.zeros(rule_count, np.int64),
            comparator=make_comparator(rule_count),
            cached_sums=np.zeros(SUM_CACHE_LENGTH, np.int64),
            scalars=self._make_scalars(fraction_bits=fraction_bits, cost_per_rule=max_exponent, **counters),
        )

    @property
    def classical_bound(self) -> int:
        return winnow_bound(len(self.experts), self._get_scalar("selected_count"), self._count_errors())

    @property
    def disjunction(self) -> list[str]:
        """The rules whose disjunction `bound` is against. They are selected greedily, at intervals."""
        return [self.experts.get_name(rule) for rule in self._get_selected_rules()]

    def explain(self) -> dict[str, Any]:
        comparator = {"disjunction": self.disjunction, "disjunction_errors": self._count_errors()}
        return super().explain() | comparator

    def dump_state(self) -> SavedState:
        selected_ids = self.experts.expert_ids[self._get_selected_rules()]
        return super().dump_state() | {"chosen": selected_ids.tobytes()}

    def _load_pool(self, saved: SavedState, index_map: ExpertIndexMap) -> None:
        super()._load_pool(saved, index_map)
        state, rules = self._state, decode_expert_indices(saved["chosen"], self.experts.expert_ids)
        state.comparator.selected[: len(rules)], state.scalars["selected_count"] = rules, len(rules)
        state.weights[:] = np.ldexp(1.0, state.exponents + state.scalars["fraction_bits"])

    def _get_selected_rules(self) -> np.ndarray:
        return np.asarray(self._state.comparator.selected[: self._get_scalar("selected_count")])

    def _count_errors(self) -> int:
        """Return A, the errors of the comparator."""
        false_positives = self._state.comparator.false_positives[self._get_selected_rules()]
        return int(self._get_scalar("false_negatives") + sum(false_positives.tolist()))

    def _compute_weights(self) -> np.ndarray:
        self._sync_state()
        weights: np.ndarray = np.exp2(self._state.exponents - self._state.exponents.max())
        weights /= weights.sum()
        return weights

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"experts": ["True", "empty_server_form_handler < 0.5", "https < 0.5 and is_popular < 1"]}
