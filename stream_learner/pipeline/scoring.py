"""The scoring step: compares served predictions with their labels, and retracts corrected labels."""

from typing import NamedTuple

import msgspec
import numpy as np

from stream_learner.pipeline.cost_scoring import CostDeltas, collect_cost_deltas, find_cost_servers
from stream_learner.pipeline.costs import EventCosts
from stream_learner.pipeline.mistake_log import build_mistakes
from stream_learner.pipeline.outcomes import update_comparisons, update_outcomes
from stream_learner.pipeline.prediction import LearnerOutputs
from stream_learner.pipeline.score_deltas import (
    IS_WRONG,
    LEARNER_COUNTERS,
    SIGN,
    STREAM_COUNTERS,
    ScoreDeltas,
    add_to_counters,
    sum_score_deltas,
)
from stream_learner.pipeline.steps import StepBatch
from stream_learner.state.change_set import ChangeSet
from stream_learner.state.history import HistoryPoint, SamplingPlan, plan_sampling
from stream_learner.state.records import DecisionDetails
from stream_learner.state.score_state import ScoreState
from stream_learner.state.spec_versions import SpecVersions
from stream_learner.state.store import Table


class Segments(NamedTuple):
    """Runs of steps. Each but the last ends at a history point."""

    ends: list[int]
    sampling: SamplingPlan


def plan_segments(steps: StepBatch, state: ScoreState) -> Segments | None:
    """Return None if `steps` have no label to score."""
    if not len(steps.label_updates.steps):
        return None
    sampling = plan_sampling(state.learnt, len(steps.training_steps), state.history_stride)
    return Segments([*(steps.training_steps[sampling.offsets] + 1).tolist(), len(steps.updates)], sampling)


def score_labels(
    steps: StepBatch,
    segments: Segments,
    outputs: LearnerOutputs,
    costs: EventCosts,
    record_headers: np.ndarray,
    details: dict[int, DecisionDetails],
    versions: SpecVersions,
    state: ScoreState,
    changes: ChangeSet,
) -> None:
    """Add the label updates to `state`, and the mistakes and history points to `changes`.

    `record_headers` and `details` include this batch's decisions.
    """
    indices, labels, _ = steps.label_updates
    record_indices = steps.updates["record_index"][indices]
    headers, is_override = record_headers.take(record_indices), np.zeros(len(record_headers), bool)
    for index, event_details in details.items():
        is_override[index] = event_details.is_override
    is_override = is_override[record_indices]
    has_costs = costs.stream_costs is not None
    label_costs = (
        costs.stream_costs[indices, labels.view(np.uint8)] if costs.stream_costs is not None else None
    )
    deltas = sum_score_deltas(
        steps,
        segments.ends,
        outputs,
        headers,
        is_override,
        costs.mistake_costs,
        find_cost_servers(headers, versions, state) if has_costs else None,
        state,
    )
    update_comparisons(deltas.marks[SIGN], deltas.marks[IS_WRONG].view(bool), costs.mistake_costs, state)
    cost_deltas = None
    if label_costs is not None and deltas.has_losses:
        cost_deltas = CostDeltas(label_costs, indices.searchsorted([0, *segments.ends[:-1]]))
        collect_cost_deltas(steps, headers, is_override, deltas.marks, versions, state, cost_deltas)
    _add_deltas(steps, segments, outputs, deltas, cost_deltas, state, changes)
    if state.retired_bound is not None:  # a prediction by a learner since removed counts as a flip
        state.retired_bound += int(np.count_nonzero(steps.served_by_retired[steps.training_steps]))
    update_outcomes(steps, headers, outputs, costs.amount_cents, label_costs, details, versions, state)
    if deltas.has_losses:
        for learner, signs, is_wrong in zip(
            state.learners.values(), *deltas.marks[[SIGN, IS_WRONG]], strict=True
        ):
            learner.recent_mistakes.append_bits(is_wrong.view(bool)[signs > 0], learner.learnt)
        changes.mistakes = build_mistakes(steps, headers, details, versions, state.mistake_lines)
        state.mistake_lines += len(changes.mistakes)


def count_model_errors(outputs: LearnerOutputs, state: ScoreState) -> None:
    for name, (error_count, last_error) in outputs.errors.items():
        state.learners[name].error_count += error_count
        state.learners[name].last_error = last_error


def _add_deltas(
    steps: StepBatch,
    segments: Segments,
    outputs: LearnerOutputs,
    deltas: ScoreDeltas,
    cost_deltas: CostDeltas | None,
    state: ScoreState,
    changes: ChangeSet,
) -> None:
    """Add the deltas to the counters one segment at a time, with a history point after all but the last."""
    last_steps = [*(end - 1 for end in segments.ends[:-1]), steps.label_updates.steps[-1]]
    for segment, (learner_sums, stream_sums) in enumerate(
        zip(deltas.learner_sums.tolist(), deltas.stream_sums.tolist(), strict=True)
    ):
        state.last_learn_time = steps.updates["time"].item(last_steps[segment])
        if cost_deltas:
            cost_deltas.apply_segment(segment)
        add_to_counters(state, STREAM_COUNTERS, stream_sums)
        for learner, bounds, sums in zip(
            state.learners.values(), outputs.bounds[segment], learner_sums, strict=True
        ):
            learner.bounds = bounds
            add_to_counters(learner, LEARNER_COUNTERS, sums)
        if segment + 1 < len(last_steps):
            changes.writes[Table.HISTORY][str(state.learnt)] = msgspec.msgpack.encode(
                HistoryPoint.from_state(state)
            )
    state.history_stride = segments.sampling.stride
    if dropped_keys := segments.sampling.dropped_keys:
        changes.deletes[Table.HISTORY] = dropped_keys
