"""The cost steps: each event's costs and amount, and what a mistake costs each learner."""

import numpy as np
from msgspec import Struct

from stream_learner.learners.step_batch import LearnerBatch
from stream_learner.learners.unbounded_costs import create_cost_means, fill_missing_costs
from stream_learner.pipeline.join_result import JoinResult
from stream_learner.pipeline.steps import StepBatch
from stream_learner.spec.builder import LearnerSet
from stream_learner.spec.model import WeightedMajoritySpec
from stream_learner.state.decision_state import DecisionState
from stream_learner.state.spec_versions import SpecVersions

MAX_CENTS = 10**14


class EventCosts(Struct):
    amount_cents: np.ndarray  # by step. Integers add up to the same sum in any order. A missing amount is 0.
    mistake_costs: np.ndarray | int  # by learner and label update, or 1 if no learner has costs
    stream_costs: np.ndarray | None  # by step and label: 0 if served without `[costs]`, or None if all were


def add_cost_features(joined: JoinResult, learner_set: LearnerSet, state: DecisionState) -> None:
    """Write the costs of each new event to its features, where they stay for its labels."""
    if learner_set.cost_function is None or not len(joined.new_indices):
        return
    matrix, rows = joined.rows.numeric_values, joined.row_indices[joined.new_indices]
    costs = learner_set.cost_function(matrix.take(rows, axis=0), len(rows))
    means = np.array(state.cost_means) if state.cost_means else create_cost_means()
    fill_missing_costs(costs, np.ones(len(rows), bool), means)
    matrix[rows[:, None], learner_set.cost_columns], state.cost_means = costs, means.tolist()


def compute_costs(steps: StepBatch, learner_set: LearnerSet, versions: SpecVersions) -> EventCosts:
    rows, cents = steps.inputs.rows, np.zeros(len(steps.headers), np.int64)
    indices, labels, _ = steps.label_updates
    stream_costs = _read_stream_costs(steps, learner_set, versions)
    if not len(indices):  # the others are used only to score labels
        return EventCosts(cents, 1, stream_costs)
    for version, selection in versions.group_records(steps.headers):
        if version.amount_feature is not None:
            amounts = rows.numeric_values[
                selection, learner_set.schema.column_indices[version.amount_feature]
            ]
            limited = np.maximum(np.minimum(amounts, MAX_CENTS / 100), -MAX_CENTS / 100)
            limited[np.isnan(limited)] = 0
            cents[selection] = np.rint(limited * 100)
    if not any(isinstance(spec, WeightedMajoritySpec) and spec.costs for spec in learner_set.spec.learners):
        return EventCosts(cents, 1, stream_costs)
    batch = LearnerBatch(rows.take_rows(indices), labels.tobytes(), steps.inputs.matrix[indices])
    costs = (learner.compute_costs(batch) for learner in learner_set.learners.values())
    mistake_costs = np.array([np.ones(len(indices), np.int64) if cost is None else cost for cost in costs])
    return EventCosts(cents, mistake_costs, stream_costs)


def _read_stream_costs(
    steps: StepBatch, learner_set: LearnerSet, versions: SpecVersions
) -> np.ndarray | None:
    if not learner_set.cost_columns:
        return None
    groups = versions.group_records(steps.headers)
    if not any(version.has_costs for version, _ in groups):
        return None
    costs = steps.inputs.matrix.take(learner_set.cost_columns, axis=1)
    costs[np.isnan(costs)] = 0  # an expired event keeps no features
    for version, selection in groups:
        if not version.has_costs:
            costs[selection] = 0
    return costs
