"""Erases the records of the value's events, and their ids from the timers."""

import itertools

import numpy as np

from stream_learner.engine.erasure.step import Step
from stream_learner.features.rows import factorize_values
from stream_learner.messages.commands import MAX_ERASED_EVENTS
from stream_learner.pipeline.status_counts import count_statuses
from stream_learner.state.records import HEADER, RecordStatus, StoredRecords
from stream_learner.state.store import Table
from stream_learner.state.timers import decode_timers, encode_timers

RECORDS_PER_STEP, RECORD_BYTES_PER_STEP = 2000, 8_000_000
TIMERS_PER_STEP, CHUNKS_PER_READ = 50_000, 16
ERASED_ID = ""  # no record has it, so its timer is stale
_UNSCORED_STATUSES = [RecordStatus.PENDING, RecordStatus.MATURING, RecordStatus.DELAYED]


def erase_records(step: Step) -> list[int] | None:
    erasure, state = step.erasure, step.context.checkpoint.state
    count = min(RECORDS_PER_STEP, 1 + RECORD_BYTES_PER_STEP // max(1, state.max_record_bytes))
    cursor, page = step.context.store.scan_page(Table.RECORDS, (erasure.cursor or [0])[0], count)
    known_events, known_ids = set(erasure.events), step.get_event_ids()
    if step.erased.number is None:  # any other form of a text contains it, so most records need no decoding
        text = step.erased.text.encode()
        page = {key: record for key, record in page.items() if text in record or key in known_ids}
    records = StoredRecords(list(page), list(page.values()))
    headers = records.headers
    indices = np.flatnonzero(
        (headers["status"] > RecordStatus.EARLY_LABEL) & (headers["sequence_number"] < erasure.event_count)
    )
    events = list(zip(records.get_ids(indices), headers["sequence_number"][indices].tolist(), strict=True))
    is_erased = _match_records(step, records, indices) | np.array(
        [*map(known_events.__contains__, events)], bool
    )
    _delete_records(step, records, indices[is_erased])
    new_events = [event for event in itertools.compress(events, is_erased) if event not in known_events]
    erasure.events = [*erasure.events, *new_events]
    # The sender's events are spread over the whole table, so only the events found here can end the scan.
    erasure.is_truncated = bool(cursor) and len(erasure.events) >= 2 * MAX_ERASED_EVENTS
    return [cursor] if cursor and not erasure.is_truncated else None


def erase_timers(step: Step) -> list[int] | None:
    """The ids are replaced, because the readers' offsets count the timers."""
    store, offsets = step.context.store, step.context.checkpoint.state.join.timers
    erased_ids, timer_count = step.get_event_ids(), 0
    number = max([*step.erasure.cursor, offsets.expiry.chunk])
    while erased_ids and number < offsets.chunk_count:
        if timer_count >= TIMERS_PER_STEP:
            return [number]
        keys = list(map(str, range(number, offsets.chunk_count)[:CHUNKS_PER_READ]))
        for key, value in zip(keys, store.get_values(Table.TIMERS, keys), strict=True):
            ids, start_times = decode_timers(value or b"")
            timer_count += len(ids) + 100  # a chunk costs as much as 100 ids
            if found_ids := list(erased_ids.intersection(ids)):
                records = store.get_values(Table.RECORDS, found_ids)  # a later message can reuse an id
                stale_ids = {key for key, record in zip(found_ids, records, strict=True) if not record}
                ids = [ERASED_ID if event_id in stale_ids else event_id for event_id in ids]
                step.context.change_set.writes[Table.TIMERS][key] = encode_timers(ids, start_times)
        number += len(keys)
    return None


def _match_records(step: Step, records: StoredRecords, indices: np.ndarray) -> np.ndarray:
    erased, numeric_names = step.erased, step.context.checkpoint.learner_set.schema.numbers
    rows = records.get_features(indices, numeric_names)
    if erased.feature in numeric_names:
        return np.asarray(rows.numeric_values[:, numeric_names.index(erased.feature)] == erased.number)
    values, codes = factorize_values(rows.get_column(erased.feature))
    return np.fromiter(map(erased.matches_value, values), bool).take(codes)


def _delete_records(step: Step, records: StoredRecords, indices: np.ndarray) -> None:
    if not len(indices):
        return
    changes, state, headers = step.context.change_set, step.context.checkpoint.state, records.headers[indices]
    changes.deletes[Table.RECORDS] += records.get_ids(indices)
    changes.deletes[Table.DECISION_DETAILS] += records.get_ids(indices[headers["has_details"]])
    delayed_numbers = headers["sequence_number"][headers["status"] == RecordStatus.DELAYED]
    changes.deletes[Table.DELAYED_LABELS] += map(str, delayed_numbers.tolist())
    count_statuses(headers, np.zeros(len(headers), HEADER), state.join, step.context.versions, changes)
    state.join.erased_pending += int(np.isin(headers["status"], _UNSCORED_STATUSES).sum())
