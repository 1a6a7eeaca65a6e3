"""Counts the records whose windows a new spec would end. It only reads, so a worker can commit meanwhile."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.message import BLOCKED, NO_LABEL, NO_TIME
from stream_learner.migrations.streams import MARKER_FIELD, make_value_upgrader
from stream_learner.spec.model import Spec
from stream_learner.spec.plan import Plan, plan_spec_change
from stream_learner.state.join_state import JoinState, Watermark
from stream_learner.state.loading import READ_FIELDS, decode_stream_state
from stream_learner.state.records import Decision, RecordStatus, decode_headers
from stream_learner.state.store import Table, TableReader
from stream_learner.state.timers import CHUNKS_PER_READ, NEVER, decode_timers

RECORDS_PER_READ = 2000
BYTES_PER_READ = 4_000_000
MAX_OUTLIER_MESSAGES = 100  # so few messages with no `t` do not move the watermark of a backlog that has `t`


class _Backlog(NamedTuple):
    """The valid messages that are not processed yet."""

    ids: list[str]
    times: np.ndarray
    uses_arrival_time: np.ndarray
    event_indices: dict[str, int]  # of each id's first event
    labelled_ids: set[str]


def plan_stream_change(
    store: TableReader, old: Spec, new: Spec, now_ms: int = NO_TIME, backlog: Iterable[MessageBatch] = ()
) -> Plan:
    """Return the whole plan for changing the stream in `store` from `old` to `new`.

    `now_ms` is the arrival time of the new spec, which ticks reach if the stream's events have no `t`.
    `backlog` is the input that precedes it. Nothing is read unless `new` shortens a window.
    """
    plan = plan_spec_change(old, new)
    if new.label_window_ms >= old.label_window_ms and _get_settle_ms(new) >= _get_settle_ms(old):
        return plan
    # The backlog is read first, so that a message that is committed meanwhile is in one or the other.
    messages, tables = _collect_messages(backlog), _RecordReader(store)
    receipt_times, time_ms = _advance_watermark(tables.join_state.watermark, messages, now_ms)
    latest_start = time_ms - min(new.label_window_ms, _get_settle_ms(new))
    for headers, start_times in itertools.chain(
        _scan_stored_records(tables, latest_start, messages),
        _scan_backlog_events(tables, latest_start, messages, receipt_times),
    ):
        _add_counts(plan, old, new, headers, time_ms - start_times)
    return plan


def _get_settle_ms(spec: Spec) -> int:
    """Return the age at which an event with no label becomes an assumed negative."""
    return spec.settle_ms if spec.unlabelled == "negative" else NEVER


def _add_counts(plan: Plan, old: Spec, new: Spec, headers: np.ndarray, ages: np.ndarray) -> None:
    status, is_open = headers["status"], ages < old.label_window_ms
    expires = is_open & (ages >= new.label_window_ms)
    was_blocked = (headers["decision"] == Decision.ENFORCED_BLOCK) | (headers["flags"] & BLOCKED != 0)
    can_settle = (status == RecordStatus.PENDING) & ~was_blocked
    is_settled = (status == RecordStatus.SETTLED) | (can_settle & (ages >= _get_settle_ms(old)))
    # A maturing label is learnt when its window ends, and so is a delayed label if there is no gate.
    is_pending = (status == RecordStatus.PENDING) | ((status == RecordStatus.DELAYED) & new.uses_label_gate)
    settles = is_open & ~expires & can_settle & ~is_settled & (ages >= _get_settle_ms(new))
    plan.expired_events += int((expires & is_pending & ~is_settled).sum())
    plan.expired_settled_events += int((expires & is_settled).sum())
    plan.expired_early_labels += int((expires & (status == RecordStatus.EARLY_LABEL)).sum())
    plan.settled_events += int(settles.sum())


class _RecordReader:
    """Reads a stream's timers and record headers, in any format and in pages of a bounded size."""

    def __init__(self, store: TableReader) -> None:
        *values, marker = store.get_values(Table.STATE, [*READ_FIELDS, MARKER_FIELD])
        state = decode_stream_state(values)
        self.join_state: JoinState = state.join
        self.page_size = max(1, min(RECORDS_PER_READ, BYTES_PER_READ // max(state.max_record_bytes, 1)))
        is_format_1 = values[0] == b"1"  # which has no event time, and another encoding of timers
        state.join.watermark.uses_arrival_time |= is_format_1
        old_chunk_count = state.join.timers.chunk_count if is_format_1 else 0
        marker = marker or msgspec.json.encode({"chunks": old_chunk_count, "time": NEVER})
        self._store, self._upgrade_values = store, make_value_upgrader(marker)

    def read_headers(self, ids: list[str]) -> np.ndarray:
        return decode_headers(self._read_values(Table.RECORDS, ids))

    def scan_timers(self, latest_start: int) -> Iterator[tuple[str, int]]:
        """Yield the id and start time of each timer that started by `latest_start`."""
        timers = self.join_state.timers
        numbers = range(timers.expiry.chunk, timers.chunk_count)
        for keys in itertools.batched(map(str, numbers), 4 * CHUNKS_PER_READ, strict=False):
            for value in filter(None, self._read_values(Table.TIMERS, list(keys))):
                ids, start_times = decode_timers(value)
                due_count = int(start_times.searchsorted(latest_start, "right"))
                yield from zip(ids, start_times[:due_count].tolist(), strict=False)
                if due_count < len(ids):
                    return

    def _read_values(self, table: Table, keys: list[str]) -> list[bytes | None]:
        return list(self._upgrade_values(table, keys, self._store.get_values(table, keys)))


def _collect_messages(batches: Iterable[MessageBatch]) -> _Backlog:
    ids: list[str] = []
    times, uses_arrival_time = [np.empty(0, np.int64)], [np.empty(0, bool)]
    event_indices: dict[str, int] = {}
    labelled_ids = set[str]()
    for batch in batches:
        is_valid = np.ones(len(batch), bool)
        is_valid[list(batch.rejections)] = False
        first_index = len(ids)
        ids += itertools.compress(batch.ids, is_valid)
        for index in (first_index + np.flatnonzero(batch.is_event[is_valid])).tolist():
            event_indices.setdefault(ids[index], index)
        labelled_ids.update(itertools.compress(batch.ids, is_valid & (batch.labels != NO_LABEL)))
        uses_arrival_time.append((batch.times == NO_TIME)[is_valid])
        times.append(np.where(batch.times == NO_TIME, batch.arrival_times, batch.times)[is_valid])
    return _Backlog(
        ids, np.concatenate(times), np.concatenate(uses_arrival_time), event_indices, labelled_ids
    )


def _advance_watermark(watermark: Watermark, backlog: _Backlog, now_ms: int) -> tuple[np.ndarray, int]:
    """Return the watermark at each message of `backlog`, and when the new spec takes effect."""
    time_ms, uses_arrival_time = watermark.time_ms, watermark.uses_arrival_time
    if watermark.jump_votes:
        time_ms, uses_arrival_time = max(time_ms, watermark.jump_time_ms), watermark.jump_uses_arrival_time
    times = backlog.times
    if len(times):
        uses_arrival_time = bool(backlog.uses_arrival_time[-1])
        if not uses_arrival_time and backlog.uses_arrival_time.sum() < MAX_OUTLIER_MESSAGES:
            times = np.where(backlog.uses_arrival_time, NO_TIME, times)
    time_ms = max(int(times.max(initial=time_ms)), now_ms if uses_arrival_time else NO_TIME, -NEVER)
    return np.maximum(np.maximum.accumulate(times), watermark.rewind_limit_ms), time_ms


def _scan_stored_records(
    tables: _RecordReader, latest_start: int, backlog: _Backlog
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the headers and window starts of the records that `backlog` leaves as they are."""
    offset_ms = tables.join_state.watermark.timer_offset_ms
    for timers in itertools.batched(
        tables.scan_timers(latest_start + offset_ms), tables.page_size, strict=False
    ):
        ids, start_times = map(list, zip(*timers, strict=True))
        headers = tables.read_headers(ids)
        is_current = headers["window_start"] == start_times
        if backlog.ids:
            is_early = headers["status"] == RecordStatus.EARLY_LABEL
            is_current &= ~np.where(
                is_early,
                [event_id in backlog.event_indices for event_id in ids],
                [event_id in backlog.labelled_ids for event_id in ids],
            )
        headers = headers[is_current]
        yield headers, np.maximum(headers["event_time"], headers["window_start"] - offset_ms)


def _scan_backlog_events(
    tables: _RecordReader, latest_start: int, backlog: _Backlog, receipt_times: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a header and the window start for each new event of `backlog` that will have no label."""
    unlabelled = [index for key, index in backlog.event_indices.items() if key not in backlog.labelled_ids]
    start_times = np.maximum(backlog.times, receipt_times)
    due_indices = np.array(unlabelled, int)[start_times[unlabelled] <= latest_start]
    for start in range(0, len(due_indices), tables.page_size):
        indices = due_indices[start : start + tables.page_size]
        headers = tables.read_headers([backlog.ids[index] for index in indices.tolist()])
        has_only_action = (headers["status"] == RecordStatus.EARLY_LABEL) & (headers["label"] == NO_LABEL)
        is_new = (headers["status"] == RecordStatus.ABSENT) | has_only_action
        headers["status"] = RecordStatus.PENDING
        yield headers[is_new], start_times[indices[is_new]]
