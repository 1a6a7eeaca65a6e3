"""The join step: loads the records that a batch refers to, and applies its messages and the due timers."""

import msgspec
import numpy as np

from stream_learner.features.rows import FeatureRows, factorize_values
from stream_learner.jit import compile_kernel
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.decoder import MAX_BATCH_VALUES, NO_MESSAGE
from stream_learner.messages.message import NO_LABEL, NO_TIME
from stream_learner.pipeline import join_buffers as buffers
from stream_learner.pipeline.fingerprints import compute_fingerprints, match_migrated_retries
from stream_learner.pipeline.join_buffers import NO_INDEX
from stream_learner.pipeline.join_result import JoinResult
from stream_learner.pipeline.join_scalars import Cursors, JoinScalars, LabelPolicy
from stream_learner.pipeline.label_gate import LabelGate
from stream_learner.pipeline.timer_transitions import TIMER_BURST
from stream_learner.pipeline.transitions import apply_messages
from stream_learner.pipeline.watermark import CONFIRMING_IDLE_MS, MAX_UNCONFIRMED_TIMERS
from stream_learner.spec.model import Spec
from stream_learner.state.join_state import (
    DELAY_BUCKETS,
    JoinState,
)
from stream_learner.state.records import RecordStatus, StoredRecords, copy_headers
from stream_learner.state.store import StateStore, Table, TableChanges
from stream_learner.state.timers import NEVER, NO_TIMERS, DueTimers, TimerQueue

MAX_RECORD_BYTES = 16_000_000  # loaded for one batch, beyond one row of numbers for each message
_BEFORE_ALL_TIMES = NO_TIME // 2  # leaves room to subtract a duration


_NO_INDICES = np.empty(0, np.int64)


class LabelJoiner:
    """Joins labels to events under one version of a spec. It is the only writer of `state`.

    Pass `ids_repeat=False` only if no id comes with two events or two labels: it skips the fingerprints.
    """

    def __init__(
        self, spec: Spec, spec_version: int, state: JoinState, store: StateStore, *, ids_repeat: bool
    ) -> None:
        self._spec, self._state, self._store, self._ids_repeat = spec, state, store, ids_repeat
        self._policy = LabelPolicy(
            window_ms=spec.label_window_ms,
            settle_ms=spec.settle_ms if spec.delays_labels_until_settled else 0,
            waits_to_settle=spec.delays_labels_until_settled,
            assumes_negative=spec.unlabelled == "negative",
            infers_enforcement=spec.unlabelled == "negative" and spec.enforced == "auto",
            uses_gate=spec.uses_label_gate,
            uses_weights=spec.uses_label_weights,
            spec_version=spec_version,
        )
        self._timers = TimerQueue(store, state.timers)
        self._gate = LabelGate(state, store, is_enabled=spec.uses_label_gate)
        self._scalars = JoinScalars()
        self._label_delays, self._event_lateness = (
            np.zeros((2, DELAY_BUCKETS), np.int64),
            np.zeros(DELAY_BUCKETS, np.int64),
        )
        for histogram, counts in zip(
            [*self._label_delays, self._event_lateness],
            [*state.label_delays, state.event_lateness],
            strict=True,
        ):
            histogram[: len(counts)] = counts

    def join_labels(
        self, batch: MessageBatch, max_timers: int, max_record_bytes: int, changes: TableChanges
    ) -> JoinResult:
        """Apply a prefix of `batch`, and add the changed timers and label gate to `changes`.

        `max_record_bytes` is the size of the largest stored record.
        """
        rows, message_count, watermark = batch.features.copy(), len(batch.ids), self._state.watermark
        messages, latest_ms = self._encode_messages(batch, rows)
        until_ms = max(latest_ms, watermark.time_ms, watermark.target_ms, _BEFORE_ALL_TIMES)
        if watermark.jump_votes:
            until_ms = max(until_ms, watermark.jump_time_ms, watermark.last_vote_ms)
        width = len(rows.numeric_names)
        max_due = min(max(message_count, min(TIMER_BURST, MAX_BATCH_VALUES // (1 + width))), max_timers)
        settle, expiry, settle_ms = self._peek_timers(until_ms + watermark.timer_offset_ms, max_due)
        ids, indices = factorize_values(batch.ids + settle.ids + expiry.ids)
        max_bytes = MAX_RECORD_BYTES + 8 * width * message_count
        if max_record_bytes * len(ids) > max_bytes:
            half = max(message_count, len(settle.ids), len(expiry.ids)) // 2
            if half and self._store.get_total_bytes(Table.RECORDS, ids) > max_bytes:
                return self.join_labels(
                    batch.slice_rows(0, min(half, message_count)), half, max_record_bytes, changes
                )

        settle_timers, expiry_timers = (
            np.empty(len(settle.start_times), buffers.TIMER),
            np.empty(len(expiry.start_times), buffers.TIMER),
        )
        settle_timers["window_start"], expiry_timers["window_start"] = settle.start_times, expiry.start_times
        _link_records(indices, messages, settle_timers, len(settle.ids), expiry_timers)
        records = self._load_records(ids, messages)
        if self._state.migrated_events:
            match_migrated_retries(messages, records.headers, batch, self._state.migrated_events)
        return self._apply_messages(messages, records, rows, settle_timers, expiry_timers, settle_ms, changes)

    def get_next_tick_time(self) -> int:
        """Return the arrival time at which a tick would fire a timer or confirm a jump, or NEVER."""
        watermark = self._state.watermark
        settle, expiry, settle_ms = self._peek_timers(_BEFORE_ALL_TIMES, 0)
        due_ms = min(
            settle.start_times.item(0) + settle_ms, expiry.start_times.item(0) + self._policy.window_ms
        )
        due_ms -= watermark.timer_offset_ms
        if due_ms <= watermark.time_ms:
            return 0
        jump_time = watermark.jump_arrival_time + CONFIRMING_IDLE_MS if watermark.jump_votes else NEVER
        return min(jump_time, due_ms if watermark.uses_arrival_time else NEVER)

    def prepare_for_spec(self, spec: Spec) -> TableChanges:
        """Adapt the state to a new `spec`, which then needs a new LabelJoiner."""
        timers = self._state.timers
        if _get_timing(self._spec) != _get_timing(spec):
            timers.settle = msgspec.structs.replace(timers.expiry)
            timers.is_flushing = bool(self._state.counters.maturing) and not spec.delays_labels_until_settled
        return (
            self._gate.reset_blocks()
            if self._spec.uses_label_gate != spec.uses_label_gate
            else TableChanges()
        )

    def _encode_messages(self, batch: MessageBatch, rows: FeatureRows) -> tuple[np.ndarray, int]:
        """Return a MESSAGE for each message, and the latest of their times."""
        messages = np.zeros(len(batch.ids), buffers.MESSAGE)
        messages["label"], messages["revision"] = batch.labels, batch.revisions
        messages["flags"], messages["row_index"] = batch.flags, batch.is_event
        messages["time"], messages["arrival_time"] = batch.times, batch.arrival_times
        for index, reason in batch.rejections.items():
            messages["record_index"][index], messages["is_tick"][index] = NO_INDEX, reason == NO_MESSAGE
        fingerprints = compute_fingerprints(rows) if self._ids_repeat else np.zeros(len(rows), np.uint64)
        return messages, _complete_messages(messages, fingerprints)

    def _peek_timers(self, until_ms: int, max_count: int) -> tuple[DueTimers, DueTimers, int]:
        """Return the settle and expiry timers due by `until_ms`, and the length of a settle timer."""
        policy, timers = self._policy, self._state.timers
        limits = max_count, MAX_UNCONFIRMED_TIMERS, timers.chunk_count
        expiry = self._timers.expiry.peek_timers(until_ms - policy.window_ms, *limits)
        if not (0 < policy.settle_ms < policy.window_ms or timers.is_flushing):
            return NO_TIMERS, expiry, policy.window_ms
        return self._timers.settle.peek_timers(until_ms - policy.settle_ms, *limits), expiry, policy.settle_ms

    def _load_records(self, ids: list[str], messages: np.ndarray) -> StoredRecords:
        """Load the records of `ids`, and those whose delayed labels `messages` could release."""
        records = StoredRecords(ids, self._store.get_values(Table.RECORDS, ids))
        self._gate.reserve_blocks(len(messages))
        if not self._state.counters.delayed:
            return records
        is_label = (messages["label"] != NO_LABEL) & (messages["record_index"] != NO_INDEX)
        headers, loaded_ids = records.headers[messages["record_index"][is_label]], set(ids)
        releasable = self._gate.find_releasable_ids(
            headers["sequence_number"][headers["status"] == RecordStatus.PENDING]
        )
        if not (extra_ids := [event_id for event_id in releasable if event_id not in loaded_ids]):
            return records
        return StoredRecords(
            ids + extra_ids, [*records.values, *self._store.get_values(Table.RECORDS, extra_ids)]
        )

    def _apply_messages(
        self,
        messages: np.ndarray,
        records: StoredRecords,
        rows: FeatureRows,
        settle: np.ndarray,
        expiry: np.ndarray,
        settle_ms: int,
        changes: TableChanges,
    ) -> JoinResult:
        state, record_count, message_count = self._state, len(records.ids), len(messages)
        delayed = _NO_INDICES
        if state.counters.delayed:
            delayed = np.flatnonzero(records.headers["status"] == RecordStatus.DELAYED)
        policy = msgspec.structs.replace(
            self._policy,
            settle_ms=settle_ms,
            is_flushing=state.timers.is_flushing,
            first_event=state.counters.events,
            base_block=self._gate.base_block,
        )
        self._scalars.write_values(policy, Cursors(delayed=len(delayed)), state)
        capacity = 4 * message_count + len(settle) + len(expiry) + len(delayed)
        headers, is_changed = copy_headers(records.headers), np.zeros(record_count, bool)
        (row_indices := np.empty(record_count, np.int64)).fill(NO_INDEX)
        new_timers, updates = np.empty(capacity, buffers.TIMER), np.empty(capacity, buffers.RECORD_UPDATE)
        rejections = np.empty(message_count + len(expiry), buffers.REJECTION)
        apply_messages(
            self._scalars.array,
            messages,
            buffers.RecordBuffers(headers, is_changed, row_indices),
            buffers.TimerBuffers(settle, expiry, new_timers),
            gate := self._gate.make_buffers(delayed, message_count),
            buffers.JoinOutput(updates, rejections, self._label_delays, self._event_lateness),
        )
        cursors = self._scalars.read_values(state)
        self._gate.save_changes(gate, cursors, records, headers, changes)
        self._save_timers(new_timers[: cursors.new_timers], cursors, records, changes)
        if cursors.durations:
            state.label_delays = list(map(_trim_histogram, self._label_delays))
            state.event_lateness = _trim_histogram(self._event_lateness)
        if cursors.messages:
            state.timers.is_flushing = False
        updates = updates[: cursors.updates]
        return JoinResult(
            message_count=cursors.messages,
            messages=messages,
            records=records,
            headers=headers,
            is_changed=is_changed,
            updates=updates,
            rejections=rejections[: cursors.rejections],
            new_indices=updates["record_index"][updates["is_prediction"]],
            event_count=len(rows.numeric_values),
            rows=rows,
            row_indices=row_indices,
        )

    def _save_timers(
        self, timers: np.ndarray, cursors: Cursors, records: StoredRecords, changes: TableChanges
    ) -> None:
        if cursors.settle:
            self._timers.settle.skip_timers(cursors.settle)
        if cursors.expiry:
            changes.deletes[Table.TIMERS] += self._timers.expiry.skip_timers(cursors.expiry)
        if cursors.new_timers:
            ids = records.get_ids(timers["record_index"])
            changes.writes[Table.TIMERS] = self._timers.append_timers(ids, timers["window_start"])


def _get_timing(spec: Spec) -> tuple[object, ...]:
    return (
        spec.label_window_ms,
        spec.settle_ms,
        spec.unlabelled,
        spec.delays_labels_until_settled,
        spec.uses_label_gate,
    )


@compile_kernel(allocates=False)
def _complete_messages(messages: np.ndarray, fingerprints: np.ndarray) -> int:
    """Number the events, whose `row_index` is 1, and fill in the missing times. Return the latest time."""
    row_count, latest_ms = 0, NO_TIME
    for index in range(len(messages)):
        message = messages[index]
        if message.row_index:
            message.row_index, message.fingerprint = row_count, fingerprints[row_count]
            row_count += 1
        else:
            message.row_index = NO_INDEX
        message.uses_arrival_time = message.time == NO_TIME
        if message.uses_arrival_time or message.record_index == NO_INDEX:
            message.time = message.arrival_time
        latest_ms = max(latest_ms, message.time)
    return latest_ms


@compile_kernel(allocates=False)
def _link_records(
    indices: np.ndarray, messages: np.ndarray, settle: np.ndarray, settle_count: int, expiry: np.ndarray
) -> None:
    """`indices` are the records of the messages, of `settle_count` settle timers, then of expiry timers."""
    expiry_start = len(messages) + settle_count
    for index in range(len(messages)):
        if messages[index].record_index != NO_INDEX:
            messages[index].record_index = indices[index]
    for index in range(len(settle)):
        settle[index].record_index = indices[len(messages) + index] if index < settle_count else NO_INDEX
    for index in range(len(expiry)):
        is_loaded = expiry_start + index < len(indices)
        expiry[index].record_index = indices[expiry_start + index] if is_loaded else NO_INDEX


def _trim_histogram(histogram: np.ndarray) -> list[int]:
    used_buckets = histogram.nonzero()[0]
    return list(histogram[: used_buckets[-1] + 1].tolist()) if len(used_buckets) else []
