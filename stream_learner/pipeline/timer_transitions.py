"""What a timer does to its record: the event settles, or its window expires. Part of the join kernel."""

from typing import Any

from stream_learner.jit import inline_function
from stream_learner.messages.message import NEGATIVE
from stream_learner.pipeline.enforcement import check_enforcement, needs_enforcement_check, was_blocked
from stream_learner.pipeline.join_buffers import (
    NO_INDEX,
    JoinContext,
    MessageOutcome,
    add_update,
    get_timer_time,
    learn_label,
    reject_message,
    set_status,
)
from stream_learner.pipeline.label_gate import is_gated
from stream_learner.state.records import Decision, RecordStatus

# Timers are rate-limited by a token bucket, so that a backlog of them cannot delay a prediction for long.
# Each message adds TIMERS_PER_MESSAGE tokens, and a tick refills the bucket.
TIMER_BURST = 250
TIMERS_PER_MESSAGE = 32


@inline_function
def fire_due_timers(context: JoinContext) -> bool:
    """Advance the watermark to its target, firing the timers on the way as far as the rate limit allows.

    Return False if the batch must end first, because a timer or the evidence that it needs is not loaded.
    """
    policy, cursors, watermark = context.policy, context.cursors, context.watermark
    while watermark.timer_debt < TIMER_BURST or policy.is_flushing:
        settle, expiry = context.timers.settle[cursors.settle], context.timers.expiry[cursors.expiry]
        is_expiry = settle.window_start + policy.settle_ms > expiry.window_start + policy.window_ms
        timer, length_ms = (expiry, policy.window_ms) if is_expiry else (settle, policy.settle_ms)
        due_ms = timer.window_start + length_ms - watermark.timer_offset_ms
        if due_ms > watermark.target_ms:
            break
        if timer.record_index == NO_INDEX:
            return False
        header = context.records.headers[timer.record_index]
        is_current = header.status != RecordStatus.ABSENT and header.window_start == timer.window_start
        if (
            is_current
            and needs_enforcement_check(context, header, due_ms)
            and not check_enforcement(context, header, due_ms)
        ):
            return False
        watermark.time_ms = max(watermark.time_ms, due_ms)
        watermark.timer_debt = min(watermark.timer_debt + 1, TIMER_BURST)
        cursors.expiry += is_expiry
        cursors.settle += not is_expiry
        if (
            is_expiry
            and header.status > RecordStatus.EARLY_LABEL
            and header.received_at == timer.window_start
        ):
            gate = context.gate_state
            gate.last_expired_event = max(gate.last_expired_event, header.sequence_number)
        if is_current:
            _fire_timer(context, timer, length_ms, is_expiry)
    watermark.time_ms = watermark.target_ms
    return True


@inline_function
def _fire_timer(context: JoinContext, timer: Any, length_ms: int, is_expiry: bool) -> None:
    index, watermark = timer.record_index, context.watermark
    header = context.records.headers[index]
    is_open = RecordStatus.PENDING <= header.status <= RecordStatus.SETTLED
    if not (is_open or is_expiry):
        return
    is_closed = header.status > RecordStatus.SETTLED
    own_start_ms = max(header.event_time, header.labelled_at) if is_closed else header.event_time
    if length_ms and own_start_ms + length_ms > watermark.time_ms:
        # The record is newer than its window, which began before a jump or a rewind of the watermark.
        watermark.time_ms = watermark.target_ms
        if own_start_ms + length_ms > watermark.time_ms and header.window_start != get_timer_time(context):
            set_status(context, index, header.status)
            return
    _settle_record(context, index)
    if is_expiry and header.window_start == timer.window_start:
        _expire_record(context, index)


@inline_function
def _settle_record(context: JoinContext, index: int) -> None:
    header = context.records.headers[index]
    is_released = header.status == RecordStatus.DELAYED and not is_gated(context, header)
    if header.status == RecordStatus.MATURING or is_released:
        learn_label(context, index)
    elif header.status == RecordStatus.PENDING and context.policy.assumes_negative:
        context.records.is_changed[index] = True
        if not was_blocked(context, header):
            header.status = RecordStatus.SETTLED
            update = add_update(context, index)
            update.new_label, update.learnt_label, update.is_assumed = NEGATIVE, NEGATIVE, True
        elif header.decision == Decision.BLOCK:
            header.decision = Decision.ENFORCED_BLOCK


@inline_function
def _expire_record(context: JoinContext, index: int) -> None:
    header, counters = context.records.headers[index], context.counters
    if header.status == RecordStatus.SETTLED:
        counters.expired += 1
        set_status(context, index, RecordStatus.ASSUMED_NEGATIVE)
    elif header.status == RecordStatus.PENDING or header.status == RecordStatus.DELAYED:
        counters.unlearnt += header.status == RecordStatus.DELAYED
        counters.expired += 1
        counters.dropped += 1
        set_status(context, index, RecordStatus.EXPIRED)
    else:
        if header.status == RecordStatus.EARLY_LABEL:
            reject_message(context, MessageOutcome.UNMATCHED, NO_INDEX, index, context.watermark.time_ms)
        header.status, context.records.is_changed[index] = RecordStatus.ABSENT, True
