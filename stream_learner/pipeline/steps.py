"""Turns the join's record updates into steps: one for each prediction, label or retraction."""

import functools
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from stream_learner.features.schema import Schema
from stream_learner.jit import compile_kernel
from stream_learner.messages.message import NO_LABEL
from stream_learner.pipeline.join_result import JoinResult
from stream_learner.pipeline.prediction import EARLIER_BATCH, LearnerInputs, encode_matrix
from stream_learner.state.records import Decision
from stream_learner.state.spec_versions import SpecVersions


class LabelUpdates(NamedTuple):
    """The labels that the steps add to the scores (sign 1) or retract from them (sign -1), in order."""

    steps: np.ndarray
    labels: np.ndarray
    signs: np.ndarray


class StepBatch(Struct):
    updates: np.ndarray  # a RECORD_UPDATE for each step
    headers: np.ndarray  # of each step's record, without this batch's predictions
    prediction_steps: np.ndarray  # the indices of the steps that predict a new event
    training_steps: np.ndarray
    label_updates: LabelUpdates
    inputs: LearnerInputs
    was_predicted: np.ndarray  # by learner and step: whether the learner predicted the step's event
    served_by_retired: np.ndarray  # by step: whether a learner since removed served the event


class _VoteLayout(NamedTuple):
    """How to read the votes of the events of one spec version."""

    version_number: int
    bits: np.ndarray  # by current learner
    was_predicted: np.ndarray
    is_retired: bool  # whether its served learner has since been removed
    holdout: float


_SIGNS = np.array([-1, 1], np.int8)
_NO_STEPS = np.empty(0, np.int64)
_NO_LABEL_UPDATES = LabelUpdates(_NO_STEPS, np.empty(0, bool), np.empty(0, np.int8))


class StepBuilder:
    """Builds the steps of the batches under one version of a spec."""

    def __init__(self, schema: Schema, versions: SpecVersions) -> None:
        self._schema, self._versions = schema, versions
        self._get_layout = functools.cache(self._build_layout)

    def build_steps(self, joined: JoinResult) -> StepBatch | None:
        """Return None if no update concerns the learners."""
        updates = np.empty(len(joined.updates), joined.updates.dtype)
        predicted_at_step = np.empty(len(updates), np.int64)
        step_count, has_labels = _select_updates(
            joined.updates, np.empty(len(joined.headers), np.int64), updates, predicted_at_step
        )
        if not step_count:
            return None
        updates = updates[:step_count]
        headers, rows = joined.headers.take(indices := updates["record_index"]), joined.get_features(indices)
        # The stored votes, `was_predicted` and the participation, by learner and step.
        masks = np.empty((3, len(self._versions.current.learner_uids), step_count), bool)
        served_by_retired, weights = np.empty(step_count, bool), np.empty(step_count)
        for number in set(headers["spec_version"].tolist()):
            _decode_votes(self._get_layout(number), updates, headers, masks, served_by_retired, weights)
        inputs = LearnerInputs(
            ids=joined.records.get_ids(indices),
            rows=rows,
            matrix=encode_matrix(rows, self._schema),
            labels=updates["learnt_label"].copy(),
            predicted_at_step=predicted_at_step[:step_count],
            stored_votes=masks[0],
            participation=masks[2],
            sequence_numbers=headers["sequence_number"],
            weights=weights,
        )
        return StepBatch(
            updates,
            headers,
            updates["is_prediction"].nonzero()[0],
            (inputs.labels != NO_LABEL).nonzero()[0] if has_labels else _NO_STEPS,
            _collect_label_updates(updates) if has_labels else _NO_LABEL_UPDATES,
            inputs,
            masks[1],
            served_by_retired,
        )

    def _build_layout(self, number: int) -> _VoteLayout:
        """A learner that did not predict an event gets the vote of the earlier learner with its name.

        If there was none, it gets the served learner's. That matters if it is an adviser.
        """
        version, uids = self._versions[number], self._versions.current.learner_uids
        bits, served = {name: bit for bit, name in enumerate(version.learner_uids)}, version.served_learner
        return _VoteLayout(
            number,
            np.array([bits.get(name, bits[served]) for name in uids]),
            np.array([version.learner_uids.get(name) == uid for name, uid in uids.items()]),
            uids.get(served) != version.learner_uids[served],
            float(version.holdout),
        )


def _collect_label_updates(updates: np.ndarray) -> LabelUpdates:
    labels = np.empty(2 * len(updates), np.uint8)
    labels[::2], labels[1::2] = updates["retracted_label"], updates["learnt_label"]
    indices = (labels != NO_LABEL).nonzero()[0]
    return LabelUpdates(indices >> 1, labels[indices].view(bool), _SIGNS[indices & 1])


@compile_kernel(allocates=False)
def _select_updates(
    updates: np.ndarray, steps_by_record: np.ndarray, selected: np.ndarray, predicted_at_step: np.ndarray
) -> tuple[int, bool]:
    """Copy the updates that concern the learners. Return their count, and whether any has a label."""
    for index in range(len(steps_by_record)):
        steps_by_record[index] = EARLIER_BATCH
    step, has_labels = 0, False
    for index in range(len(updates)):
        update = updates[index]
        has_label = update.learnt_label != NO_LABEL or update.retracted_label != NO_LABEL
        if update.is_prediction:
            steps_by_record[update.record_index] = step
        if update.is_prediction or has_label:
            selected[step], predicted_at_step[step] = update, steps_by_record[update.record_index]
            step, has_labels = step + 1, has_labels or has_label
    return step, has_labels


@compile_kernel(allocates=False)
def _decode_votes(
    layout: _VoteLayout,
    updates: np.ndarray,
    headers: np.ndarray,
    masks: np.ndarray,
    served_by_retired: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill the last three arrays at the steps whose events were served by the version of `layout`."""
    for step in range(len(updates)):
        update, header = updates[step], headers[step]
        if header.spec_version != layout.version_number:
            continue
        has_features = update.is_prediction or (
            update.learnt_label != NO_LABEL and not update.features_discarded
        )
        for learner in range(len(layout.bits)):
            masks[0, learner, step] = header.votes >> layout.bits[learner] & 1
            masks[1, learner, step] = layout.was_predicted[learner]
            masks[2, learner, step] = layout.was_predicted[learner] and has_features
        served_by_retired[step] = layout.is_retired
        weights[step] = 1 / layout.holdout if header.decision == Decision.HELD_OUT else 1.0
