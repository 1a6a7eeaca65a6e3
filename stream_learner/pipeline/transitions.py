"""What a message does to its record. With the timers and the watermark, this compiles to the join kernel."""

from typing import Any

import numpy as np

from stream_learner.jit import compile_kernel, inline_function
from stream_learner.messages.message import (
    BLOCKED,
    HISTORICAL,
    NEGATIVE,
    NO_LABEL,
    NO_TIME,
    NULL_LABEL,
    POSITIVE,
    VERDICT,
)
from stream_learner.pipeline.classification import (
    ACTION_BITS,
    classify_action,
    classify_label,
    has_effect,
    has_elapsed,
    is_retry,
)
from stream_learner.pipeline.join_buffers import (
    NO_INDEX,
    JoinContext,
    JoinOutput,
    LabelGateBuffers,
    MessageOutcome,
    RecordBuffers,
    TimerBuffers,
    add_update,
    get_or_add_update,
    get_timer_time,
    learn_label,
    reject_message,
    set_status,
)
from stream_learner.pipeline.label_gate import count_gated_label, is_gated, passes_gate
from stream_learner.pipeline.timer_transitions import TIMERS_PER_MESSAGE, fire_due_timers
from stream_learner.pipeline.watermark import follow_message, follow_tick
from stream_learner.state.processed_batch import ACTION_APPLIED, EVENT_APPLIED, LABEL_APPLIED
from stream_learner.state.records import (
    PREVIOUS_NEGATIVE,
    PREVIOUS_POSITIVE,
    PREVIOUS_VERDICT,
    RECORD_MARK,
    Decision,
    FeatureRetention,
    RecordStatus,
)


@compile_kernel(allocates=False)
def apply_messages(
    scalars: np.ndarray,
    messages: np.ndarray,
    records: RecordBuffers,
    timers: TimerBuffers,
    gate: LabelGateBuffers,
    output: JoinOutput,
) -> None:
    """Apply the messages in order, each after the timers due before it.

    Stop early at a message that needs a timer that was not loaded, or a prediction that is not yet made.
    """
    parts = scalars[0]
    context = JoinContext(
        parts.policy,
        parts.cursors,
        parts.watermark,
        parts.counters,
        parts.enforcement,
        parts.gate,
        messages,
        records,
        timers,
        gate,
        output,
    )
    for message_index in range(len(context.messages)):
        message = context.messages[message_index]
        index, watermark = message.record_index, context.watermark
        if not (watermark.has_target or _set_watermark_target(context, message)) or not fire_due_timers(
            context
        ):
            return
        if index != NO_INDEX and _needs_prediction(context, message):
            return
        outcome = MessageOutcome.INVALID if index == NO_INDEX else _apply_message(context, message)
        message.outcome = outcome.value
        if outcome == MessageOutcome.DUPLICATE:
            context.counters.duplicates += 1
        elif outcome != MessageOutcome.APPLIED:
            reject_message(context, outcome, message_index, index, max(message.time, watermark.time_ms))
        context.cursors.messages += 1
        watermark.has_target = False
        if context.policy.is_flushing:
            return  # the flush is complete, so the policy changes
        if index != NO_INDEX:
            header = context.records.headers[index]
            if header.status == RecordStatus.DELAYED and _has_unknown_weight(context, header):
                return  # any later label could release this one


@inline_function
def retains_features(header: Any) -> bool:
    is_open = RecordStatus.PENDING <= header.status <= RecordStatus.SETTLED
    is_flagged = header.decision != Decision.ALLOW or header.votes != 0
    is_needed = is_open or is_flagged or header.retention == FeatureRetention.PERMANENT
    return bool(is_needed and header.retention != FeatureRetention.DISCARDED)


@inline_function
def _set_watermark_target(context: JoinContext, message: Any) -> bool:
    """Runs once for each message, even if its timers span batches. Return False if the batch must end."""
    watermark = context.watermark
    watermark.target_ms = watermark.time_ms
    if message.is_tick:
        follow_tick(context, message)
    elif (
        message.record_index != NO_INDEX
        and has_effect(context, message)
        and not follow_message(context, message)
    ):
        return False
    watermark.timer_debt = 0 if message.is_tick else max(watermark.timer_debt - TIMERS_PER_MESSAGE, 0)
    watermark.has_target = True
    return True


@inline_function
def _needs_prediction(context: JoinContext, message: Any) -> bool:
    """Whether `message` depends on its event's prediction, which decides retention and label weight."""
    header = context.records.headers[message.record_index]
    is_new_and_closed = (
        header.status >= RecordStatus.LABELLED and header.sequence_number >= context.policy.first_event
    )
    may_lack_features = is_new_and_closed and header.retention == FeatureRetention.WHILE_OPEN
    is_correction = may_lack_features and message.label != NO_LABEL and message.label != header.label
    return bool(is_correction) or _has_unknown_weight(context, header)


@inline_function
def _has_unknown_weight(context: JoinContext, header: Any) -> bool:
    """Whether the event is new in this batch, and so could still be held out."""
    is_new = header.status > RecordStatus.EARLY_LABEL and header.sequence_number >= context.policy.first_event
    return bool(context.policy.uses_weights and is_new)


@inline_function
def _apply_message(context: JoinContext, message: Any) -> MessageOutcome:
    """Apply the event, the action and the label. Return the outcome of the last that is not applied."""
    header, outcome = context.records.headers[message.record_index], MessageOutcome.APPLIED
    if header.status == RecordStatus.ABSENT:
        _create_record(context, message)
    if message.row_index != NO_INDEX:
        outcome = _apply_event(context, message)
        if outcome == MessageOutcome.DIFFERENT_FEATURES:
            return outcome
    if message.flags & ACTION_BITS:
        action_outcome = classify_action(context, header, message)
        if action_outcome == MessageOutcome.APPLIED:
            _apply_action(context, message)
            message.effects |= ACTION_APPLIED
        elif message.row_index == NO_INDEX and message.label == NO_LABEL:
            return action_outcome
    if message.label != NO_LABEL:
        label_outcome = classify_label(context, header, message)
        if label_outcome != MessageOutcome.APPLIED:
            return label_outcome
        _apply_label(context, message)
        message.effects |= LABEL_APPLIED
    return outcome


@inline_function
def _create_record(context: JoinContext, message: Any) -> None:
    header = context.records.headers[message.record_index]
    header.mark, header.flags, header.retention = RECORD_MARK, 0, FeatureRetention.WHILE_OPEN
    header.label, header.revision, header.labelled_at = NO_LABEL, 0, NO_TIME
    header.event_time, header.received_at, header.window_start = (
        message.time,
        get_timer_time(context),
        NO_TIME,
    )
    header.prediction, header.votes, header.decision, header.has_details = False, 0, Decision.ALLOW, False
    set_status(context, message.record_index, RecordStatus.EARLY_LABEL)


@inline_function
def _apply_event(context: JoinContext, message: Any) -> MessageOutcome:
    index, counters = message.record_index, context.counters
    header = context.records.headers[index]
    if header.status > RecordStatus.EARLY_LABEL:
        return (
            MessageOutcome.DUPLICATE
            if is_retry(context, header, message)
            else MessageOutcome.DIFFERENT_FEATURES
        )
    message.effects |= EVENT_APPLIED
    header.event_time, header.received_at, header.sequence_number = (
        message.time,
        get_timer_time(context),
        counters.events,
    )
    header.fingerprint, header.spec_version = message.fingerprint, context.policy.spec_version
    header.flags |= message.flags & HISTORICAL
    header.retention, context.records.row_indices[index] = FeatureRetention.WHILE_OPEN, message.row_index
    set_status(context, index, RecordStatus.PENDING)
    counters.events += 1
    counters.latest_event_ms = max(counters.latest_event_ms, message.time)
    if message.time < context.watermark.time_ms:
        _add_to_histogram(context, context.output.event_lateness, context.watermark.time_ms - message.time)
    add_update(context, index).is_prediction = True
    if header.label != NO_LABEL:
        _apply_first_label(context, index)
    return MessageOutcome.APPLIED


@inline_function
def _apply_action(context: JoinContext, message: Any) -> None:
    """Record the action. If the event was blocked, retract its assumed negative."""
    index = message.record_index
    header = context.records.headers[index]
    header.flags, context.records.is_changed[index] = (
        header.flags & ~ACTION_BITS | message.flags & ACTION_BITS,
        True,
    )
    if header.status == RecordStatus.SETTLED and message.flags & BLOCKED:
        header.status = RecordStatus.PENDING
        update = add_update(context, index)
        update.old_label = update.retracted_label = NEGATIVE
        update.is_assumed = True


@inline_function
def _apply_label(context: JoinContext, message: Any) -> None:
    index, counters, label = message.record_index, context.counters, message.label
    header = context.records.headers[index]
    old_label, was_verdict, is_verdict = header.label, header.flags & VERDICT, message.flags & VERDICT
    counters.verdicts += is_verdict and not was_verdict
    counters.overturned += (
        was_verdict and not is_verdict and label != old_label and NULL_LABEL not in (label, old_label)
    )
    header.label, header.revision, header.flags = (
        label,
        message.revision,
        header.flags & ~VERDICT | is_verdict,
    )
    context.records.is_changed[index] = True
    if label == old_label:
        return
    header.labelled_at = message.time
    previous_label = PREVIOUS_POSITIVE * (old_label == POSITIVE) | PREVIOUS_NEGATIVE * (old_label == NEGATIVE)
    header.flags = header.flags & (PREVIOUS_NEGATIVE - 1) | previous_label | PREVIOUS_VERDICT * was_verdict
    if header.status == RecordStatus.EARLY_LABEL:
        counters.corrected += old_label != NO_LABEL
    elif header.status == RecordStatus.PENDING:
        _apply_first_label(context, index)
    else:
        _correct_label(context, index, old_label)


@inline_function
def _apply_first_label(context: JoinContext, index: int) -> None:
    """Handle the label that has just been written to a pending record's header."""
    header, policy, is_verdict = (
        context.records.headers[index],
        context.policy,
        context.records.headers[index].flags & VERDICT,
    )
    _record_label_arrival(context, header)
    if header.label == NULL_LABEL:
        context.counters.dropped += 1
        set_status(context, index, RecordStatus.DROPPED)
    else:
        get_or_add_update(context, index).new_label = header.label
        has_settled = has_elapsed(context, header, context.watermark.time_ms, policy.settle_ms)
        if policy.waits_to_settle and not (has_settled or is_verdict):
            header.status = RecordStatus.MATURING
        elif is_verdict or passes_gate(context, header):
            learn_label(context, index)
        else:
            header.status, context.gate.delayed[context.cursors.delayed] = RecordStatus.DELAYED, index
            context.cursors.delayed += 1
            context.gate_state.consecutive_delays += 1
    if is_gated(context, header):
        count_gated_label(context, header.sequence_number)


@inline_function
def _correct_label(context: JoinContext, index: int, old_label: int) -> None:
    """Handle the label that has just replaced `old_label`, or an assumed negative if that is NO_LABEL."""
    header, counters = context.records.headers[index], context.counters
    label, features_discarded = header.label, not retains_features(header)
    if old_label == NO_LABEL:
        old_label = NEGATIVE
        counters.late_positives += label == POSITIVE
        _record_label_arrival(context, header)
    if label == old_label:
        set_status(context, index, RecordStatus.LABELLED)
        return
    counters.corrected += 1
    header.retention = FeatureRetention.DISCARDED if features_discarded else FeatureRetention.PERMANENT
    counters.dropped += int(label == NULL_LABEL) - int(old_label == NULL_LABEL)
    update = add_update(context, index)
    update.old_label = NO_LABEL if old_label == NULL_LABEL else old_label
    update.new_label = NO_LABEL if label == NULL_LABEL else label
    was_learnt = header.status >= RecordStatus.SETTLED
    if was_learnt:
        update.retracted_label, update.learnt_label = update.old_label, update.new_label
        update.features_discarded = features_discarded
    if was_learnt or label == NULL_LABEL:
        set_status(context, index, RecordStatus.DROPPED if label == NULL_LABEL else RecordStatus.LABELLED)


@inline_function
def _record_label_arrival(context: JoinContext, header: Any) -> None:
    """A positive keeps its features for analysts, and a verdict for the label that may overturn it."""
    is_verdict = header.flags & VERDICT
    if (header.label == POSITIVE or is_verdict) and header.retention != FeatureRetention.DISCARDED:
        header.retention = FeatureRetention.PERMANENT
    if header.label != NULL_LABEL and not is_verdict:
        delay_ms = max(header.labelled_at - header.event_time, 0)
        _add_to_histogram(context, context.output.label_delays[header.label], delay_ms)


@inline_function
def _add_to_histogram(context: JoinContext, histogram: np.ndarray, duration_ms: int) -> None:
    bucket = 0
    while duration_ms >> bucket > 0:
        bucket += 1
    histogram[bucket] += 1
    context.cursors.durations += 1
