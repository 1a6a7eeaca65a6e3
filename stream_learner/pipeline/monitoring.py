"""The monitoring step: input counters, the rejection log, decision rates and missing features."""

from collections.abc import Sequence

import msgspec
import numpy as np

from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.decoder import NO_MESSAGE
from stream_learner.messages.message import (
    ACTION_NAMES,
    ALLOWED,
    BLOCKED,
    LABEL_VALUES,
    POSITIVE,
    Message,
    find_message_id,
)
from stream_learner.messages.outputs import Rejection, Reply
from stream_learner.pipeline.join_buffers import MessageOutcome
from stream_learner.pipeline.join_result import JoinResult
from stream_learner.pipeline.rejection_log import log_rejected_request, log_rejection
from stream_learner.pipeline.steps import StepBatch
from stream_learner.spec.builder import LearnerSet
from stream_learner.state.decision_state import DecisionState
from stream_learner.state.history import plan_sampling
from stream_learner.state.monitoring_state import MissingFeature, MonitoringState
from stream_learner.state.records import Decision
from stream_learner.state.store import Table, TableChanges


def monitor_input(
    batch: MessageBatch, joined: JoinResult, label_window: str, state: MonitoringState
) -> tuple[list[Rejection], dict[int, Reply]]:
    """Count the processed messages. Return the rejections, and the error replies by message index."""
    lines: list[Rejection] = []
    replies: dict[int, Reply] = {}
    placeholders = set()
    for outcome, index, record_index, time, label in joined.rejections.tolist():
        if outcome == MessageOutcome.UNMATCHED:
            message = Message(joined.records.ids[record_index], y=LABEL_VALUES[label])
            message.action = ACTION_NAMES[joined.headers["flags"][record_index] & (BLOCKED | ALLOWED)]
            reason = f"no event came for this message within the label window of {label_window}"
        elif batch.rejections.get(index) == NO_MESSAGE:
            placeholders.add(index)
            continue
        else:
            message = batch.get_message(index)
            if outcome == MessageOutcome.INVALID:
                reason, time = batch.rejections[index], int(batch.arrival_times[index])
                replies[index] = Reply(rejection=reason)
            else:
                reason = _describe_conflict(outcome, label, label_window)
                replies[index], label = Reply(conflict=reason), batch.labels[index]
        state.unmatched += outcome == MessageOutcome.UNMATCHED
        state.too_late += outcome == MessageOutcome.TOO_LATE
        if outcome in (MessageOutcome.UNMATCHED, MessageOutcome.TOO_LATE):
            state.lost_positives += bool(label == POSITIVE)
            state.last_lost_label_time = time
        if outcome == MessageOutcome.INVALID and index in batch.reply_addresses:
            lines.append(log_rejected_request(find_message_id(message), reason, time, state))
        else:
            lines.append(log_rejection(message, reason, time, state))
    indices: Sequence[int] = range(joined.message_count)
    if indices := [index for index in indices if index not in placeholders] if placeholders else indices:
        state.messages += len(indices)
        state.last_message_time = batch.arrival_times.item(indices[-1])
        if replies:
            state.recent_rejections.append_bits(np.isin(indices, list(replies)), state.messages)
    return lines, replies


def monitor_rejected_event(event_id: str, reason: str, time: int, state: MonitoringState) -> Rejection:
    """Count an invalid event that its client did not store, as `monitor_input` would have counted it."""
    state.messages, state.last_message_time = state.messages + 1, time
    state.recent_rejections.append_bits(np.ones(1, bool), state.messages)
    return log_rejected_request(event_id, reason, time, state)


def monitor_decisions(
    headers: np.ndarray, totals: DecisionState, state: MonitoringState, changes: TableChanges
) -> None:
    """Add the decision history's new points. `totals` already include the new events' `headers`."""
    first_event = headers["sequence_number"].item(0)
    sampling = plan_sampling(first_event, len(headers), state.history_stride)
    if sampling.stride != state.history_stride:
        state.history_stride, changes.deletes[Table.DECISION_HISTORY] = sampling.stride, sampling.dropped_keys
    for offset in sampling.offsets:
        later, event_count = headers[offset + 1 :], first_event + offset + 1
        flagged = totals.flagged - int(np.count_nonzero(later["prediction"]))
        reviewed = totals.reviewed - int(np.count_nonzero(later["decision"] == Decision.REVIEW))
        point = event_count, int(headers["event_time"][offset]), flagged, reviewed
        changes.writes[Table.DECISION_HISTORY][str(event_count)] = msgspec.msgpack.encode(point)
    state.recent_flags.append_bits(headers["prediction"], first_event + len(headers))


def monitor_features(steps: StepBatch, learner_set: LearnerSet, state: MonitoringState) -> None:
    """Record which of the input features the newest event lacks, and since which event."""
    rows, new_steps, columns = steps.inputs.rows, steps.prediction_steps, learner_set.schema.column_indices
    numbers = rows.numeric_values[last_step := new_steps.item(-1)].tolist()
    others, missing_features = rows.non_numeric[last_step] if rows.non_numeric else {}, {}
    for name in learner_set.input_features:
        is_numeric = (column := columns.get(name, len(numbers))) < len(numbers)
        if (value := numbers[column] if is_numeric else others.get(name)) == value and value not in (
            None,
            "",
        ):
            continue
        first_event = steps.inputs.sequence_numbers.item(new_steps[0])
        if is_numeric:
            is_present = ~np.isnan(rows.numeric_values[new_steps, column])
        else:
            is_present = np.array(
                [value not in (None, "") for value in rows.take_rows(new_steps).get_column(name)]
            )
        if is_present.any():
            missing_features[name] = MissingFeature(
                first_event + int(np.flatnonzero(is_present)[-1]) + 1, True
            )
        else:
            missing_features[name] = state.missing_features.get(name) or MissingFeature(first_event, True)
    state.missing_features = missing_features


def _describe_conflict(outcome: int, stored_label: int, label_window: str) -> str:
    if outcome == MessageOutcome.DIFFERENT_FEATURES:
        return "this id already has an event with other features: use a new id for a different event"
    if outcome == MessageOutcome.TOO_LATE:
        return f"this message came after its event's label window of {label_window}"
    stored = msgspec.json.encode(LABEL_VALUES[stored_label]).decode()
    return f"this label contradicts the stored label, {stored}: send a higher `revision` to replace it"
