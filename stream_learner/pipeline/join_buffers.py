"""The arrays that the join kernel reads and fills, and the primitive writes to them."""

import enum
from typing import Any, NamedTuple

import numpy as np

from stream_learner.jit import inline_function
from stream_learner.messages.message import NO_LABEL, NO_TIME
from stream_learner.state.records import RecordStatus

NO_INDEX = -1


class MessageOutcome(enum.IntEnum):
    """The result of applying a message. All but the first two are rejections."""

    APPLIED = 0
    DUPLICATE = enum.auto()
    INVALID = enum.auto()
    DIFFERENT_FEATURES = enum.auto()
    CONTRADICTION = enum.auto()
    TOO_LATE = enum.auto()
    UNMATCHED = enum.auto()


def _make_dtype(**fields: str) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


# `row_index` is the event's row in the batch's features, or NO_INDEX for a label alone.
MESSAGE = _make_dtype(
    record_index="i8",
    row_index="i8",
    time="i8",
    arrival_time="i8",
    fingerprint="u8",
    revision="i4",
    label="u1",
    flags="u1",
    uses_arrival_time="?",
    is_tick="?",
    matches_migrated="?",
    outcome="u1",
    effects="u1",
)
TIMER = _make_dtype(record_index="i8", window_start="i8")
REJECTION = _make_dtype(outcome="i8", message_index="i8", record_index="i8", time="i8", stored_label="u1")
# What the later steps must do for one record. Each label is NO_LABEL where there is none.
RECORD_UPDATE = _make_dtype(
    record_index="i8",
    time="i8",  # the watermark
    timer_time="i8",
    labelled_at="i8",
    is_prediction="?",
    old_label="u1",  # profiles replace `old_label` with `new_label` as soon as it arrives
    new_label="u1",
    retracted_label="u1",  # the scores lose `retracted_label`, and the learners are trained on `learnt_label`
    learnt_label="u1",
    features_discarded="?",
    is_assumed="?",
)


class RecordBuffers(NamedTuple):
    """Arrays by record index."""

    headers: np.ndarray
    is_changed: np.ndarray
    row_indices: np.ndarray  # the row in the batch's features of a new event, or NO_INDEX


class TimerBuffers(NamedTuple):
    """`settle` and `expiry` end with timers that have no record index, the last for all that follow it."""

    settle: np.ndarray
    expiry: np.ndarray
    new_timers: np.ndarray


class LabelGateBuffers(NamedTuple):
    blocks: np.ndarray
    gated: np.ndarray  # the sequence numbers of the events that get their first label
    delayed: np.ndarray  # the record indices of the labels that have been delayed
    release_order: np.ndarray  # scratch space, with an item for each event of a block


class JoinOutput(NamedTuple):
    updates: np.ndarray
    rejections: np.ndarray
    label_delays: np.ndarray
    event_lateness: np.ndarray


class JoinContext(NamedTuple):
    policy: Any  # these six are the records of JoinScalars
    cursors: Any
    watermark: Any
    counters: Any
    enforcement: Any
    gate_state: Any
    messages: np.ndarray
    records: RecordBuffers
    timers: TimerBuffers
    gate: LabelGateBuffers
    output: JoinOutput


@inline_function
def get_timer_time(context: JoinContext) -> int:
    return int(context.watermark.time_ms + context.watermark.timer_offset_ms)


@inline_function
def set_status(context: JoinContext, index: int, status: RecordStatus) -> None:
    """Set a record's status and start a new window. The batch must end before that window's timers fire."""
    header, timers, now = context.records.headers[index], context.timers, get_timer_time(context)
    header.status, context.records.is_changed[index] = status, True
    if header.window_start != now:
        timer = timers.new_timers[context.cursors.new_timers]
        header.window_start, timer.window_start, timer.record_index = now, now, index
        context.cursors.new_timers += 1
        timers.expiry[-1].window_start = min(timers.expiry[-1].window_start, now)
        if context.policy.settle_ms < context.policy.window_ms and not context.policy.is_flushing:
            timers.settle[-1].window_start = min(timers.settle[-1].window_start, now)


@inline_function
def add_update(context: JoinContext, index: int) -> Any:
    update = context.output.updates[context.cursors.updates]
    update.record_index = index
    update.is_prediction = update.features_discarded = update.is_assumed = False
    update.old_label = update.new_label = update.retracted_label = update.learnt_label = NO_LABEL
    context.cursors.updates += 1
    return _set_times(context, update)


@inline_function
def get_or_add_update(context: JoinContext, index: int) -> Any:
    """Reuse the last update if it is for this record, so that one step can predict an event and learn it."""
    last = context.output.updates[max(context.cursors.updates - 1, 0)]
    if context.cursors.updates and last.record_index == index:
        return _set_times(context, last)
    return add_update(context, index)


@inline_function
def _set_times(context: JoinContext, update: Any) -> Any:
    update.timer_time = get_timer_time(context)
    now, labelled_at = context.watermark.time_ms, context.records.headers[update.record_index].labelled_at
    update.time, update.labelled_at = now, now if labelled_at == NO_TIME else labelled_at
    return update


@inline_function
def reject_message(
    context: JoinContext, outcome: MessageOutcome, message_index: int, index: int, time_ms: int
) -> None:
    rejection = context.output.rejections[context.cursors.rejections]
    rejection.outcome, rejection.message_index, rejection.record_index = outcome, message_index, index
    rejection.time = time_ms
    rejection.stored_label = NO_LABEL if index == NO_INDEX else context.records.headers[index].label
    context.cursors.rejections += 1


@inline_function
def learn_label(context: JoinContext, index: int) -> None:
    get_or_add_update(context, index).learnt_label = context.records.headers[index].label
    set_status(context, index, RecordStatus.LABELLED)
    context.gate_state.consecutive_delays = 0
