"""Adds the costs of scored labels to the exact totals of a stream that has, or has had, `[costs]`."""

from collections import defaultdict

import numpy as np

from stream_learner.pipeline.score_deltas import IS_FLIP, IS_WRONG, NO_LEARNER, SIGN
from stream_learner.pipeline.steps import StepBatch
from stream_learner.state.exact_sum import ExactSum, add_exactly
from stream_learner.state.score_state import ScoreState
from stream_learner.state.spec_versions import SpecVersions


class CostDeltas:
    """The costs that one batch adds. Each array has an item for each label update; `signs` are -1, 0 or 1."""

    def __init__(self, label_costs: np.ndarray, segment_starts: np.ndarray) -> None:
        self._label_costs, self._segment_starts = label_costs, segment_starts
        self._totals: list[ExactSum] = []
        self._costs_by_segment: dict[int, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add_costs(self, totals: list[ExactSum], signs: np.ndarray) -> None:
        """Schedule the costs of the label updates, multiplied by a row of `signs` for each of `totals`."""
        rows, updates = signs.nonzero()
        segments = np.asarray(self._segment_starts.searchsorted(updates, "right")) - 1
        costs = signs[rows, updates] * self._label_costs[updates]
        total_indices = (rows + len(self._totals)).tolist()
        for segment, index, cost in zip(segments.tolist(), total_indices, costs.tolist(), strict=True):
            self._costs_by_segment[segment][index].append(cost)
        self._totals += totals

    def apply_segment(self, segment: int) -> None:
        for index, costs in self._costs_by_segment.pop(segment, {}).items():
            add_exactly(self._totals[index], costs)


def find_cost_servers(headers: np.ndarray, versions: SpecVersions, state: ScoreState) -> np.ndarray:
    """Return the index of the learner that served each event under costs, or NO_LEARNER."""
    servers, uids = np.empty(len(headers), np.int64), [learner.uid for learner in state.learners.values()]
    for version, selection in versions.group_records(headers):
        uid = version.learner_uids[version.served_learner]
        servers[selection] = uids.index(uid) if version.has_costs and uid in uids else NO_LEARNER
    return servers


def collect_cost_deltas(
    steps: StepBatch,
    headers: np.ndarray,
    is_override: np.ndarray,
    marks: np.ndarray,
    versions: SpecVersions,
    state: ScoreState,
    deltas: CostDeltas,
) -> None:
    """Fill `deltas`. `marks` are those of ScoreDeltas."""
    indices, labels, signs = steps.label_updates
    costs, learners = state.costs, list(state.learners.values())
    stream_signs = [
        signs * (headers["prediction"] != labels),
        signs * labels,
        signs * is_override,
        (signs > 0) & steps.served_by_retired[indices],
    ]
    stream_totals = [costs.served, costs.always_negative, costs.overrides, costs.retired_flips]
    deltas.add_costs(stream_totals, np.array(stream_signs))
    if votes := [index for index, learner in enumerate(learners) if learner.bounds_stream_costs]:
        deltas.add_costs([learners[index].positive_costs for index in votes], marks[SIGN, votes] * labels)
        deltas.add_costs([learners[index].flip_costs for index in votes], marks[IS_FLIP, votes])
    for version, selection in versions.group_records(headers):
        if version.has_costs:
            mistakes, newest_uid = np.zeros_like(marks[SIGN]), max(version.learner_uids.values())
            mistakes[:, selection] = (marks[SIGN] * marks[IS_WRONG])[:, selection]
            wrong = mistakes.any(axis=1).nonzero()[0].tolist()
            deltas.add_costs(
                [learners[index].mistake_costs.setdefault(newest_uid, []) for index in wrong], mistakes[wrong]
            )


def add_threshold_costs(bins: list[int], signed_costs: list[float], totals: dict[int, ExactSum]) -> None:
    """Add each cost to the total of its risk bin."""
    costs_by_bin = defaultdict(list)
    for risk_bin, cost in zip(bins, signed_costs, strict=True):
        if cost:
            costs_by_bin[risk_bin].append(cost)
    for risk_bin in sorted(costs_by_bin):
        add_exactly(totals.setdefault(risk_bin, []), costs_by_bin[risk_bin])
