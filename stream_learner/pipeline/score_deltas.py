"""Sums what a batch's label updates add to the counters of the stream and of each learner."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from stream_learner.jit import compile_kernel, inline_function
from stream_learner.pipeline.prediction import LearnerOutputs
from stream_learner.pipeline.steps import LabelUpdates, StepBatch
from stream_learner.state.records import Decision
from stream_learner.state.score_state import ScoreState

# Attributes of ScoreState and of LearnerCounters, in the order in which the kernel sums them.
STREAM_COUNTERS = (
    "labelled",
    "positives",
    "learnt",
    "served_mistakes",
    "served_false_negatives",
    "overrides",
    "reviewed_labelled",
    "reviewed_positives",
)
LEARNER_COUNTERS = (
    "labelled",
    "positives",
    "learnt",
    "false_positives",
    "false_negatives",
    "cost",
    "always_negative",
    "late_flips",
    "served_excess",
    "served_with_costs",
)
# The first axis of `marks`. SIGN is the update's sign, or 0 if the learner did not predict the event.
SIGN, IS_WRONG, IS_FLIP = range(3)
NO_LEARNER = -1


class ScoreDeltas(Struct):
    stream_sums: np.ndarray  # by segment and counter
    learner_sums: np.ndarray  # by segment, learner and counter
    marks: np.ndarray  # int8, by mark, learner and label update
    has_losses: bool  # False if every label is a negative, which every learner and rule had predicted


def sum_score_deltas(
    steps: StepBatch,
    segment_ends: list[int],
    outputs: LearnerOutputs,
    headers: np.ndarray,
    is_override: np.ndarray,
    mistake_costs: np.ndarray | int,
    cost_servers: np.ndarray | None,
    state: ScoreState,
) -> ScoreDeltas:
    """The arrays are by label update. `cost_servers` are the learners that served them under `[costs]`."""
    shape = len(state.learners), len(headers)
    stream_sums = np.zeros((len(segment_ends), len(STREAM_COUNTERS)), np.int64)
    learner_sums = np.zeros((len(segment_ends), shape[0], len(LEARNER_COUNTERS)), np.int64)
    marks, costs, servers = (
        np.empty((3, *shape), np.int8),
        np.empty(shape, np.int64),
        np.empty(len(headers), np.int64),
    )
    costs[:], servers[:] = mistake_costs, NO_LEARNER if cost_servers is None else cost_servers
    has_losses = _sum_deltas(
        steps.label_updates,
        steps.updates,
        steps.was_predicted,
        steps.served_by_retired,
        outputs.served_votes,
        outputs.votes,
        headers,
        is_override,
        costs,
        np.array([learner.has_costs for learner in state.learners.values()]),
        servers,
        np.array(segment_ends),
        stream_sums,
        learner_sums,
        marks,
    )
    return ScoreDeltas(stream_sums, learner_sums, marks, has_losses)


def add_to_counters(counters: object, names: Sequence[str], deltas: list[int]) -> None:
    for name, delta in zip(names, deltas, strict=True):
        if delta:
            setattr(counters, name, getattr(counters, name) + delta)


@compile_kernel(allocates=False)
def _sum_deltas(
    label_updates: LabelUpdates,
    updates: np.ndarray,
    was_predicted: np.ndarray,
    served_by_retired: np.ndarray,
    served_votes: np.ndarray,
    votes: np.ndarray,
    headers: np.ndarray,
    is_override: np.ndarray,
    costs: np.ndarray,
    has_costs: np.ndarray,
    cost_servers: np.ndarray,
    segment_ends: np.ndarray,
    stream_sums: np.ndarray,
    learner_sums: np.ndarray,
    marks: np.ndarray,
) -> bool:
    segment, has_losses = 0, False
    for index in range(len(headers)):
        step, header = label_updates.steps[index], headers[index]
        label, sign = np.int64(label_updates.labels[index]), np.int64(label_updates.signs[index])
        while step >= segment_ends[segment]:
            segment += 1
        is_served_wrong, is_reviewed = header.prediction != label, header.decision == Decision.REVIEW
        stream_values = (
            sign,
            sign * label,
            np.int64(sign > 0),
            sign * is_served_wrong,
            sign * is_served_wrong * label,
            sign * is_override[index],
            sign * is_reviewed,
            sign * is_reviewed * label,
        )
        add_values(stream_sums[segment], stream_values)
        has_losses |= bool(
            label or header.votes or header.prediction or is_override[index] or served_by_retired[step]
        )
        for learner in range(len(votes)):
            own_sign, cost = sign * was_predicted[learner, step], costs[learner, index]
            is_wrong, is_learnt = served_votes[learner, step] != label, own_sign > 0
            # Without the features there is no second prediction to compare, so the bound allows for a flip.
            is_flip = is_learnt and (
                served_votes[learner, step] != votes[learner, step] or updates[step].features_discarded
            )
            marks[SIGN, learner, index], marks[IS_WRONG, learner, index] = own_sign, is_wrong
            marks[IS_FLIP, learner, index], mistakes = is_flip, own_sign * is_wrong
            has_losses |= is_flip
            learner_values = (
                own_sign,
                own_sign * label,
                np.int64(is_learnt),
                mistakes * (1 - label),
                mistakes * label,
                mistakes * cost,
                own_sign * label * cost,
                is_flip * cost,
                has_costs[learner] * (own_sign * is_served_wrong - mistakes) * cost,
                np.int64(cost_servers[index] == learner and sign > 0),
            )
            add_values(learner_sums[segment, learner], learner_values)
    return has_losses


@inline_function
def add_values(sums: np.ndarray, values: tuple[Any, ...]) -> None:
    for index in range(len(values)):
        sums[index] += values[index]
