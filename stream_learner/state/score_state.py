"""The state of the scoring step. Nothing else writes it, except a spec change or a quarantine."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field

from stream_learner.state.bit_window import SlidingBitWindow
from stream_learner.state.exact_sum import ExactSum, get_total

SERVED_UID = -1  # in place of a learner's uid, for the predictions that were served
WEIGHT_UNITS = 1000  # one event, in the units of WeightedOutcomes
RISK_BINS = 256
# The lowest risk in each bin of the risk histograms, evenly spaced in log odds.
RISK_BIN_FLOORS = np.concatenate([[0], 1 / (1 + np.exp(-np.linspace(-12, 9, RISK_BINS - 1)))])
BINS_PER_THRESHOLD = 4  # money is totalled in wider bins


class BoundSnapshot(Struct, omit_defaults=True):
    """A learner's own bounds at one moment. They do not include late flips."""

    bound: float | None = field(default=None, name="bound")
    restarts: int = field(default=0, name="restarts")
    best_expert: str | None = field(default=None, name="best_expert")
    best_expert_loss: int | float | None = field(default=None, name="best_expert_loss")
    classical_bound: float | None = field(default=None, name="classical_bound")
    tight_bound: float | None = field(default=None, name="tight_bound")
    dissent: float | None = field(default=None, name="dissent")
    comparator_loss: int | float | None = field(
        default=None, name="comparator_loss"
    )  # its part of `tight_bound`


class LearnerCounters(Struct, omit_defaults=True):
    """One learner's served predictions. With `has_costs`, `late_flips` and `always_negative` are costs too.

    `has_costs` refers to the learner's own `costs` key. The exact sums are in the stream's `[costs]`.
    """

    uid: int = field(name="uid")  # a learner that is added again under an old name gets a new uid
    kind: str = field(name="kind")
    expert_count: int | None = field(default=None, name="experts")
    has_costs: bool = field(default=False, name="has_costs")
    bounds: BoundSnapshot = field(default_factory=BoundSnapshot, name="bounds")
    labelled: int = field(default=0, name="labelled")
    positives: int = field(default=0, name="positives")
    false_positives: int = field(default=0, name="false_positives")
    false_negatives: int = field(default=0, name="false_negatives")
    cost: int = field(default=0, name="cost")
    always_negative: int = field(default=0, name="always_negative")
    late_flips: int = field(default=0, name="late_flips")
    learnt: int = field(default=0, name="learnt")  # labels and their corrections
    error_count: int = field(default=0, name="errors")  # exceptions raised by a model inside the learner
    last_error: str | None = field(default=None, name="last_error")
    quarantine_reason: str | None = field(default=None, name="quarantine_reason")
    recent_mistakes: SlidingBitWindow = field(default_factory=SlidingBitWindow, name="recent_mistakes")
    served_excess: int = field(default=0, name="served_excess")  # with `has_costs`: served cost - `cost`
    bounds_stream_costs: bool = field(default=False, name="bounds_stream_costs")
    # By the newest learner's uid in the event's spec version, so that any two learners can be compared.
    mistake_costs: dict[int, ExactSum] = field(default_factory=dict, name="mistake_costs")
    positive_costs: ExactSum = field(default_factory=list, name="positive_costs")
    flip_costs: ExactSum = field(default_factory=list, name="flip_costs")
    served_with_costs: int = field(default=0, name="served_with_costs")  # labels of events that it served

    @property
    def mistakes(self) -> int:
        return self.false_positives + self.false_negatives

    @property
    def loss(self) -> int | float:
        """This and the next two properties are in the unit of `bound`."""
        return self.get_stream_cost() if self.bounds_stream_costs else self.cost

    @property
    def flip_loss(self) -> int | float:
        return get_total(self.flip_costs) if self.bounds_stream_costs else self.late_flips

    @property
    def always_negative_loss(self) -> int | float:
        return get_total(self.positive_costs) if self.bounds_stream_costs else self.always_negative

    @property
    def bound(self) -> float | None:
        """The bound on the served predictions: the learner's own bound plus its late flips."""
        return None if self.bounds.bound is None else self.bounds.bound + self.flip_loss

    def get_stream_cost(self, other_uid: int = 0) -> float:
        """Return the cost of the mistakes on the events that the learner `other_uid` also predicted."""
        return get_total(*(total for uid, total in self.mistake_costs.items() if uid >= other_uid))

    def is_comparable_by_totals(self, challenger: LearnerCounters) -> bool:
        """A later learner's labels are a subset of an earlier one's, so equal counts mean the same labels."""
        return not self.has_costs and self.labelled == challenger.labelled


class LearnerComparison(Struct, omit_defaults=True):
    """A challenger's loss and a baseline learner's, on the labels that both had, in the baseline's unit."""

    labelled: int = field(default=0, name="labelled")
    loss: int = field(default=0, name="loss")
    baseline_loss: int = field(default=0, name="baseline_loss")


class WeightedOutcomes(Struct, omit_defaults=True):
    """What holdout weights add to one learner's confusion counts, and the amounts of its mistakes."""

    true_positives: int = field(default=0, name="true_positives")
    false_negatives: int = field(default=0, name="false_negatives")
    false_positives: int = field(default=0, name="false_positives")
    missed_cents: int = field(default=0, name="missed_cents")
    blocked_cents: int = field(default=0, name="blocked_cents")
    # Only served decisions include reviews. `missed_cents` includes the reviewed positives.
    reviewed_positive_cents: int = field(default=0, name="reviewed_positive_cents")
    reviewed_negative_cents: int = field(default=0, name="reviewed_negative_cents")


class StreamCosts(Struct, omit_defaults=True):
    """Totals over the labelled events that were served under `[costs]`."""

    served_uid: int | None = field(default=None, name="served_uid")  # None if the spec has no costs
    served: ExactSum = field(default_factory=list, name="served")
    always_negative: ExactSum = field(default_factory=list, name="always_negative")
    overrides: ExactSum = field(default_factory=list, name="overrides")
    retired_flips: ExactSum = field(default_factory=list, name="retired_flips")
    retired_bound: float | None = field(default=0, name="retired_bound")
    # By threshold bin. With no costs, they hold amounts.
    positive_bins: dict[int, ExactSum] = field(default_factory=dict, name="positive_bins")
    negative_bins: dict[int, ExactSum] = field(default_factory=dict, name="negative_bins")

    @property
    def is_enabled(self) -> bool:
        return self.served_uid is not None

    def sum_bounds(self, learners: Iterable[LearnerCounters]) -> float | None:
        """Add the bounds of `learners` to that of the retired ones, if each has a bound on these costs."""
        total = self.retired_bound
        for learner in learners:
            if total is None or learner.bound is None or not learner.bounds_stream_costs:
                return None
            total += learner.bound
        return total


class ScoreState(Struct, omit_defaults=True):
    labelled: int = field(default=0, name="labelled")
    positives: int = field(default=0, name="positives")
    learnt: int = field(default=0, name="learnt")  # labels and their corrections
    last_learn_time: int = field(default=0, name="last_learn_time")
    served_mistakes: int = field(default=0, name="served_mistakes")
    served_false_negatives: int = field(default=0, name="served_false_negatives")
    overrides: int = field(default=0, name="overrides")
    reviewed_labelled: int = field(default=0, name="reviewed_labelled")
    reviewed_positives: int = field(default=0, name="reviewed_positives")
    mistake_lines: int = field(default=0, name="mistake_lines")
    retired_bound: float | None = field(default=0, name="retired_bound")  # of learners since removed
    history_stride: int = field(default=1, name="history_stride")
    learners: dict[str, LearnerCounters] = field(default_factory=dict, name="learners")
    # By the baseline's uid and the challenger's. Pairs that are comparable by their totals are omitted.
    comparisons: dict[int, dict[int, LearnerComparison]] = field(default_factory=dict, name="comparisons")
    outcomes: dict[int, WeightedOutcomes] = field(default_factory=dict, name="outcomes")  # by uid
    negative_risks: list[int] = field(default_factory=list, name="negative_risks")  # a histogram
    positive_risks: list[int] = field(default_factory=list, name="positive_risks")
    costs: StreamCosts = field(default_factory=StreamCosts, name="costs")

    @property
    def served_cost_bound(self) -> float | None:
        costs, learners = self.costs, self.learners.values()
        bound = costs.sum_bounds(
            item for item in learners if item.served_with_costs or item.uid == costs.served_uid
        )
        return None if bound is None else bound + get_total(costs.overrides, costs.retired_flips)

    def get_comparison(self, baseline: LearnerCounters, challenger: LearnerCounters) -> LearnerComparison:
        if stored := self.comparisons.get(baseline.uid, {}).get(challenger.uid):
            return stored
        if baseline.is_comparable_by_totals(challenger):
            return LearnerComparison(baseline.labelled, challenger.mistakes, baseline.mistakes)
        return LearnerComparison()

    def sum_bounds(self, learners: Iterable[LearnerCounters]) -> float | None:
        """Bound the mistakes served by `learners` and the retired ones, if each has a bound on mistakes."""
        total = self.retired_bound
        for learner in learners:
            if total is None or learner.bound is None or learner.has_costs or learner.bounds_stream_costs:
                return None
            total += learner.bound
        return total

    def replace_learners(self, learners: dict[str, LearnerCounters], serving_uids: list[int]) -> None:
        """Retire the learners whose uids are not among `learners`."""
        uids = {SERVED_UID, *(learner.uid for learner in learners.values())}
        retired = [learner for learner in self.learners.values() if learner.uid not in uids]
        self.costs.retired_bound = self.costs.sum_bounds(
            learner for learner in retired if learner.served_with_costs
        )
        self.retired_bound = self.sum_bounds(learner for learner in retired if learner.uid in serving_uids)
        self.outcomes = {uid: outcomes for uid, outcomes in self.outcomes.items() if uid in uids}
        self.learners = learners
