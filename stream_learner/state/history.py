"""Stored points of a stream's curves. Each is encoded as an array, so add fields only at the end."""

from typing import NamedTuple, Self

from msgspec import Struct

from stream_learner.state.exact_sum import get_total
from stream_learner.state.score_state import LearnerCounters, ScoreState

MAX_POINTS = 400


class LearnerPoint(Struct, array_like=True):
    """One learner's totals. The attributes match those of `metrics.schemas.LearnerCurve`."""

    loss: int | float
    classical_bound: float | None
    bound: float | None
    best_expert: int | float | None
    always_negative: int | float
    restarts: int
    mistakes: int
    best_loss: int | float | None = None
    late_flips: int | float | None = None
    cost: float | None = None  # under the stream's costs

    @classmethod
    def from_counters(cls, learner: LearnerCounters, has_stream_costs: bool) -> Self:
        return cls(
            loss=learner.loss,
            classical_bound=learner.bounds.classical_bound,
            bound=learner.bound,
            best_expert=learner.bounds.best_expert_loss,
            always_negative=learner.always_negative_loss,
            restarts=learner.bounds.restarts,
            mistakes=learner.mistakes,
            best_loss=learner.bounds.comparator_loss,
            late_flips=learner.flip_loss,
            cost=learner.get_stream_cost() if has_stream_costs else None,
        )


class HistoryPoint(Struct, array_like=True):
    labelled: int
    time: int
    learners: dict[int, LearnerPoint]  # by uid
    learnt: int = 0
    served_mistakes: int | None = None
    overrides: int | None = None
    served_cost: float | None = None
    served_cost_bound: float | None = None
    always_negative_cost: float | None = None
    override_cost: float | None = None

    @classmethod
    def from_state(cls, state: ScoreState) -> Self:
        costs = state.costs
        learners = {
            learner.uid: LearnerPoint.from_counters(learner, costs.is_enabled)
            for learner in state.learners.values()
        }
        point = cls(
            state.labelled,
            state.last_learn_time,
            learners,
            state.learnt,
            state.served_mistakes,
            state.overrides,
        )
        if costs.is_enabled:
            point.served_cost, point.served_cost_bound = get_total(costs.served), state.served_cost_bound
            point.always_negative_cost = get_total(costs.always_negative)
            point.override_cost = get_total(costs.overrides)
        return point


class SamplingPlan(NamedTuple):
    """Where a curve gets its next points. A point's key is the number of items up to it."""

    stride: int
    offsets: range  # the indices of the new items that end a point
    dropped_keys: list[str]  # of the stored points that a longer stride omits


def plan_sampling(old_count: int, new_count: int, old_stride: int) -> SamplingPlan:
    """Space points evenly over the old and new items, doubling the stride to stay within MAX_POINTS."""
    stride = old_stride
    while old_count + new_count >= MAX_POINTS * stride:
        stride *= 2
    stored_counts = range(old_stride, old_count + 1, old_stride) if stride > old_stride else ()
    dropped_keys = [str(count) for count in stored_counts if count % stride]
    return SamplingPlan(stride, range(stride - 1 - old_count % stride, new_count, stride), dropped_keys)
