"""Whether a message applies to its record, is a duplicate, or is rejected. Part of the join kernel."""

from typing import Any

from stream_learner.jit import inline_function
from stream_learner.messages.message import (
    ALLOWED,
    BLOCKED,
    NEGATIVE,
    NO_LABEL,
    POSITIVE,
    VERDICT,
)
from stream_learner.pipeline.join_buffers import (
    NO_INDEX,
    JoinContext,
    MessageOutcome,
)
from stream_learner.state.records import (
    RecordStatus,
)

ACTION_BITS = ALLOWED | BLOCKED


@inline_function
def has_effect(context: JoinContext, message: Any) -> bool:
    """Whether `message` would change its record, and so is neither a duplicate nor rejected."""
    header = context.records.headers[message.record_index]
    if message.row_index != NO_INDEX:
        if header.status <= RecordStatus.EARLY_LABEL:
            return True
        if not is_retry(context, header, message):
            return False
    if message.label != NO_LABEL:
        return classify_label(context, header, message) == MessageOutcome.APPLIED
    return classify_action(context, header, message) == MessageOutcome.APPLIED


@inline_function
def is_retry(context: JoinContext, header: Any, message: Any) -> bool:
    is_migrated_retry = message.matches_migrated and header.sequence_number < context.policy.first_event
    return bool(is_migrated_retry or header.fingerprint == message.fingerprint)


@inline_function
def classify_label(context: JoinContext, header: Any, message: Any) -> MessageOutcome:
    """Any other label outranks a verdict. Then the higher revision wins, then a positive over a negative."""
    if header.status == RecordStatus.ABSENT:
        return MessageOutcome.APPLIED
    if header.label != NO_LABEL:
        rank = (not message.flags & VERDICT, message.revision)
        stored_rank = (not header.flags & VERDICT, header.revision)
        if rank < stored_rank or (rank == stored_rank and message.label == header.label):
            return MessageOutcome.DUPLICATE
        if rank == stored_rank and not (message.label == POSITIVE and header.label == NEGATIVE):
            return MessageOutcome.CONTRADICTION
    return MessageOutcome.TOO_LATE if _is_too_late(context, header, message) else MessageOutcome.APPLIED


@inline_function
def classify_action(context: JoinContext, header: Any, message: Any) -> MessageOutcome:
    """An action replaces an earlier one, unless it comes with a retry of the event."""
    action, stored_action = message.flags & ACTION_BITS, header.flags & ACTION_BITS
    if action and header.status == RecordStatus.ABSENT:
        return MessageOutcome.APPLIED
    if not action or action == stored_action or (stored_action and message.row_index != NO_INDEX):
        return MessageOutcome.DUPLICATE
    return MessageOutcome.TOO_LATE if _is_too_late(context, header, message) else MessageOutcome.APPLIED


@inline_function
def _is_too_late(context: JoinContext, header: Any, message: Any) -> bool:
    time_ms = max(message.time, context.watermark.time_ms)
    is_past_window = has_elapsed(context, header, time_ms, context.policy.window_ms)
    return bool(
        header.status == RecordStatus.EXPIRED
        or (header.status != RecordStatus.EARLY_LABEL and is_past_window)
    )


@inline_function
def has_elapsed(context: JoinContext, header: Any, time_ms: int, duration_ms: int) -> bool:
    """Whether `time_ms` is `duration_ms` after both the event's own time and its receipt."""
    start_ms = max(header.event_time, header.received_at - context.watermark.timer_offset_ms)
    return bool(time_ms >= start_ms + duration_ms)
