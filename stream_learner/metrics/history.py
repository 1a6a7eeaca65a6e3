"""Builds a stream's curves from its stored points."""

from collections.abc import Iterable

import msgspec
import numpy as np

from stream_learner.metrics.schemas import (
    CalibrationCurve,
    DecisionHistory,
    History,
    LearnerCurve,
    PrecisionRecallCurve,
    ServedCurve,
    ThresholdCosts,
)
from stream_learner.state.exact_sum import get_total
from stream_learner.state.history import HistoryPoint, LearnerPoint
from stream_learner.state.score_state import (
    BINS_PER_THRESHOLD,
    RISK_BIN_FLOORS,
    RISK_BINS,
    ScoreState,
    StreamCosts,
)
from stream_learner.state.stream_state import StreamState

BINS_PER_CALIBRATION_POINT = 8


def build_history(
    state: StreamState, history_values: Iterable[bytes], decision_history_values: Iterable[bytes]
) -> History:
    """Build the curves of the current learners from the values of the two history tables."""
    points = [msgspec.msgpack.decode(value, type=HistoryPoint) for value in history_values]
    points = _select_increasing_points([*points, HistoryPoint.from_state(state.scores)])
    learners = state.scores.learners
    return History(
        labelled=[point.labelled for point in points],
        time=[point.time for point in points],
        learners={name: _build_learner_curve(points, learner.uid) for name, learner in learners.items()},
        traffic=_build_decision_history(state, decision_history_values),
        ranking=build_precision_recall_curve(state.scores),
        served=ServedCurve(
            mistakes=[point.served_mistakes for point in points],
            overrides=[point.overrides for point in points],
            cost=[point.served_cost for point in points],
            bound=[point.served_cost_bound for point in points],
            always_negative=[point.always_negative_cost for point in points],
            override_cost=[point.override_cost for point in points],
        ),
        calibration=_build_calibration_curve(state.scores),
        threshold_costs=_build_threshold_costs(state.scores.costs),
    )


def build_precision_recall_curve(state: ScoreState) -> PrecisionRecallCurve:
    """Return the precision and recall at each risk threshold, from the highest down."""
    if not any(state.positive_risks):
        return PrecisionRecallCurve()
    positives = np.array(state.positive_risks[::-1])
    totals = positives + np.array(state.negative_risks[::-1])
    true_positives, is_used = positives.cumsum(), totals > 0
    precision = true_positives[is_used] / totals.cumsum()[is_used]
    recall = true_positives[is_used] / true_positives[-1]
    return PrecisionRecallCurve(RISK_BIN_FLOORS[::-1][is_used].tolist(), precision.tolist(), recall.tolist())


def _build_calibration_curve(state: ScoreState) -> CalibrationCurve:
    """A risk counts as the midpoint of its histogram bin."""
    if not state.positive_risks:
        return CalibrationCurve()
    midpoints = (RISK_BIN_FLOORS + np.append(RISK_BIN_FLOORS[1:], 1)) / 2
    counts = np.add(state.positive_risks, state.negative_risks)
    risks, positives, labelled = (
        np.reshape(values, (-1, BINS_PER_CALIBRATION_POINT)).sum(axis=1)
        for values in (midpoints * counts, state.positive_risks, counts)
    )
    is_used = labelled > 0
    risks, positives, labelled = risks[is_used], positives[is_used], labelled[is_used]
    return CalibrationCurve((risks / labelled).tolist(), (positives / labelled).tolist(), labelled.tolist())


def _build_threshold_costs(costs: StreamCosts) -> ThresholdCosts:
    if not (costs.positive_bins or costs.negative_bins):
        return ThresholdCosts()
    positive_costs, negative_costs = (
        [get_total(totals.get(index, ())) for index in range(RISK_BINS // BINS_PER_THRESHOLD)]
        for totals in (costs.positive_bins, costs.negative_bins)
    )
    missed, blocked = np.cumsum([0, *positive_costs]), np.cumsum([0, *negative_costs[::-1]])[::-1]
    risks = [*RISK_BIN_FLOORS[::BINS_PER_THRESHOLD].tolist(), 1.0]
    return ThresholdCosts(risks, (missed + blocked).tolist(), missed.tolist(), blocked.tolist())


def _select_increasing_points(points: list[HistoryPoint]) -> list[HistoryPoint]:
    """Corrections can lower `labelled`. Where they do, keep the later point."""
    selected: list[HistoryPoint] = []
    for point in sorted(points, key=lambda point: point.learnt or point.labelled):
        while selected and selected[-1].labelled >= point.labelled:
            selected.pop()
        if point.labelled:
            selected.append(point)
    return selected


def _build_learner_curve(points: list[HistoryPoint], uid: int) -> LearnerCurve:
    learner_points = [point.learners.get(uid) for point in points]
    names = LearnerPoint.__struct_fields__
    return LearnerCurve(**{name: [getattr(point, name, None) for point in learner_points] for name in names})


def _build_decision_history(state: StreamState, values: Iterable[bytes]) -> DecisionHistory:
    event_count, decisions = state.join.counters.events, state.decisions
    points = [point for point in sorted(map(msgspec.msgpack.decode, values)) if point[0] < event_count]
    if decisions.last_prediction_time is not None:
        points.append([event_count, decisions.last_prediction_time, decisions.flagged, decisions.reviewed])
    return DecisionHistory(*map(list, zip(*points, strict=True)))
