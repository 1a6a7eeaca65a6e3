"""Decides how each message moves the watermark, which is the stream's event time.

The watermark follows the bulk of the traffic:

- A message normally advances it to the message's time.
- A large jump waits for confirmation, by further messages or by a tick some seconds later. So one live
  message cannot end the label windows of a history that is being fed.
- A jump that few messages have followed is undone by a run of older messages. So a history can follow a few
  live messages.

Timers use `time_ms + timer_offset_ms`, which never decreases, so that their queue stays sorted.
"""

from typing import Any

import numpy as np

from stream_learner.jit import inline_function
from stream_learner.messages.message import NO_TIME
from stream_learner.pipeline.join_buffers import JoinContext
from stream_learner.state.join_state import MAX_REWIND_SUPPORT

MAX_UNCONFIRMED_TIMERS = 100  # a jump is large if more timers of one kind would become due
FAR_FRACTION = 8  # or if that many windows are open, and it exceeds this fraction of the shortest timer
CONFIRMING_MESSAGES = 100  # in excess of older messages
CONFIRMING_IDLE_MS = 5000
REWINDING_MESSAGES = 20


@inline_function
def follow_tick(context: JoinContext, message: Any) -> None:
    watermark = context.watermark
    if watermark.jump_votes and message.arrival_time >= watermark.jump_arrival_time + CONFIRMING_IDLE_MS:
        _confirm_jump(context)
    if watermark.uses_arrival_time:
        _set_target(context, message.arrival_time)


@inline_function
def follow_message(context: JoinContext, message: Any) -> bool:
    """Set the watermark's target. Return False, with no change, if the batch lacks the timers to decide."""
    watermark, policy, cursors, timers = context.watermark, context.policy, context.cursors, context.timers
    is_real_time = message.uses_arrival_time and watermark.uses_arrival_time
    is_large_jump = False
    if message.time > watermark.time_ms and not is_real_time and not policy.is_flushing:
        until_ms = message.time + watermark.timer_offset_ms
        settle_state = _look_ahead(timers.settle, cursors.settle, until_ms - policy.settle_ms)
        expiry_state = _look_ahead(timers.expiry, cursors.expiry, until_ms - policy.window_ms)
        if settle_state == _UNKNOWN or expiry_state == _UNKNOWN:
            return False
        open_windows = context.counters.events - context.gate_state.last_expired_event
        is_far = open_windows > MAX_UNCONFIRMED_TIMERS and _is_far_ahead(context, message.time)
        is_large_jump = is_far or settle_state == _MANY_DUE or expiry_state == _MANY_DUE
    if is_large_jump:
        _vote_for_jump(context, message)
    else:
        if watermark.jump_votes:
            watermark.jump_votes -= 1
            watermark.jump_arrival_time = message.arrival_time
        watermark.uses_arrival_time = message.uses_arrival_time
        _set_target(context, message.time)
        _vote_for_rewind(context, message.time)
    return True


_FEW_DUE, _MANY_DUE, _UNKNOWN = range(3)


@inline_function
def _look_ahead(timers: np.ndarray, cursor: int, latest_start: int) -> int:
    index = min(cursor + MAX_UNCONFIRMED_TIMERS, len(timers) - 1)
    if timers[index].window_start > latest_start:
        return _FEW_DUE
    return _UNKNOWN if index == len(timers) - 1 else _MANY_DUE


@inline_function
def _is_far_ahead(context: JoinContext, time_ms: int) -> bool:
    current_ms = context.watermark.time_ms
    return bool(current_ms != NO_TIME and time_ms > current_ms + context.policy.settle_ms // FAR_FRACTION)


@inline_function
def _set_target(context: JoinContext, time_ms: int) -> None:
    watermark = context.watermark
    if _is_far_ahead(context, time_ms) and watermark.support >= MAX_REWIND_SUPPORT:
        watermark.jump_origin_ms, watermark.support = watermark.time_ms, 0
    watermark.target_ms = max(watermark.target_ms, time_ms)


@inline_function
def _vote_for_jump(context: JoinContext, message: Any) -> None:
    """The jump goes to the earlier of its last two times, so that one outlier cannot extend it."""
    watermark = context.watermark
    if not watermark.jump_votes:
        watermark.last_vote_ms, watermark.jump_arrival_time = message.time, message.arrival_time
        watermark.last_vote_uses_arrival_time = message.uses_arrival_time
    watermark.jump_time_ms, watermark.last_vote_ms = min(message.time, watermark.last_vote_ms), message.time
    watermark.jump_uses_arrival_time = message.uses_arrival_time and watermark.last_vote_uses_arrival_time
    watermark.last_vote_uses_arrival_time = message.uses_arrival_time
    watermark.jump_votes += 1
    if watermark.jump_votes >= CONFIRMING_MESSAGES:
        _confirm_jump(context)


@inline_function
def _confirm_jump(context: JoinContext) -> None:
    watermark = context.watermark
    _set_target(context, watermark.jump_time_ms)
    watermark.support += watermark.jump_votes
    watermark.uses_arrival_time, watermark.jump_votes = watermark.jump_uses_arrival_time, 0


@inline_function
def _vote_for_rewind(context: JoinContext, time_ms: int) -> None:
    watermark = context.watermark
    far_time_ms = time_ms + context.policy.settle_ms // FAR_FRACTION
    if (
        watermark.support >= MAX_REWIND_SUPPORT
        or not watermark.jump_origin_ms <= far_time_ms < watermark.time_ms
    ):
        watermark.rewind_votes, watermark.support = 0, min(watermark.support + 1, MAX_REWIND_SUPPORT)
        return
    watermark.rewind_votes += 1
    if watermark.rewind_votes >= REWINDING_MESSAGES:
        watermark.timer_offset_ms += watermark.time_ms - time_ms
        watermark.time_ms = watermark.target_ms = time_ms
        watermark.rewind_votes = watermark.support = 0
