"""Writes entries in bulk. The stored cursor makes a repeated write do nothing."""

from collections.abc import Sequence

import numpy as np

from stream_learner.archive import codec
from stream_learner.archive.entries import ArchiveEntry
from stream_learner.archive.entry_conversion import build_event_rows, build_message_rows, copy_fields
from stream_learner.archive.event_rows import EventRows
from stream_learner.archive.label_states import LABEL_STATE, is_awaiting_label
from stream_learner.archive.progress import FIRST_NUMBERED_POSITION, NO_POSITION
from stream_learner.archive.reviews import open_reviews
from stream_learner.archive.spec_records import write_spec_record
from stream_learner.archive.stream_handle import StreamSession
from stream_learner.state.records import HEADER, Decision, RecordStatus

# After a rewind, producers may send the forgotten events again. This many later events are checked for them.
RETRY_WINDOW_EVENTS = 100_000


def write_entries(session: StreamSession, entries: Sequence[ArchiveEntry]) -> None:
    """Write the entries after the stored cursor. Those between rewinds or backfills form one group."""
    progress, group = session.progress, list[ArchiveEntry]()
    for entry in entries:
        if entry.cursor is not None:
            if entry.cursor <= progress.cursor:
                continue
            progress.cursor = entry.cursor
        for record in entry.versions:
            if record.spec is not None or not session.read_spec_records([record.version]):
                write_spec_record(session.connection, session.stream_id, record)
        numbers = entry.events.headers["sequence_number"] if entry.events else np.empty(0)
        if len(numbers) and entry.messages is None:
            _write_group(session, group)
            _write_group(session, [entry])
            group, progress.is_complete = [], False
            continue
        if len(numbers):
            if numbers[0] < progress.next_sequence_number:
                _write_group(session, group)
                group = []
                progress.rewind_to(int(numbers[0]))
            progress.is_complete &= bool(numbers[0] == progress.next_sequence_number)
            progress.next_sequence_number = int(numbers[-1]) + 1
        group.append(entry)
    _write_group(session, group)


def _write_group(session: StreamSession, entries: list[ArchiveEntry]) -> None:
    if messages := build_message_rows(entries, session.progress):
        session.messages.add_rows(messages)
        session.progress.next_message_position += len(messages.headers)
    events, positions, states = None, np.empty(0, np.int64), np.empty(0, LABEL_STATE)
    if header_groups := [entry.events.headers for entry in entries if entry.events and entry.events.ids]:
        headers = codec.concat_arrays(header_groups)
        events = build_event_rows(
            entries, headers, session.read_spec_records(headers["spec_version"].tolist())
        )
        events.headers["position"] = positions = _assign_positions(session, events.ids, headers)
        states = copy_fields(headers, LABEL_STATE)
    event_count = len(positions)
    updated_positions, updated_states = _collect_updates(session, entries)
    positions, states = np.append(positions, updated_positions), codec.concat_arrays([states, updated_states])
    is_new = np.arange(len(positions)) < event_count
    was_absent = session.labels.write_states(positions, states, is_new)["status"] == RecordStatus.ABSENT
    is_closed_review = (states["decision"] == Decision.REVIEW) & ~is_awaiting_label(states)
    if events and len(indices := np.flatnonzero(is_new & was_absent)):
        indices = indices[
            np.unique(positions[indices], return_index=True)[1]
        ]  # a scan of Redis can repeat a key
        _add_events(session, events := events.take_rows(indices))
        open_reviews(
            session, events.headers[~np.isin(events.headers["position"], positions[is_closed_review])]
        )
    session.close_reviews(positions[is_closed_review & ~was_absent])


def _assign_positions(session: StreamSession, ids: list[str], headers: np.ndarray) -> np.ndarray:
    progress = session.progress
    positions = progress.get_positions(headers["sequence_number"])
    if len(indices := np.flatnonzero(positions == NO_POSITION)):
        unnumbered_ids = codec.select_items(ids, indices)
        known_positions = session.find_positions(unnumbered_ids, stop=FIRST_NUMBERED_POSITION)
        for event_id in unnumbered_ids:
            if event_id not in known_positions:
                known_positions[event_id] = progress.next_unnumbered_position
                progress.next_unnumbered_position += 1
        positions[indices] = [known_positions[event_id] for event_id in unnumbered_ids]
    return positions


def _collect_updates(session: StreamSession, entries: list[ArchiveEntry]) -> tuple[np.ndarray, np.ndarray]:
    """Return the position and the new state of each update of an event, in order."""
    entries = [entry for entry in entries if len(entry.updated_headers)]
    headers = codec.concat_arrays([entry.updated_headers for entry in entries] or [np.empty(0, HEADER)])
    positions = session.progress.get_positions(headers["sequence_number"])
    has_event = headers["status"] > RecordStatus.EARLY_LABEL
    if len(indices := np.flatnonzero(has_event & (positions == NO_POSITION))):
        all_ids = [key for entry in entries for key in entry.updated_ids or [""] * len(entry.updated_headers)]
        ids = codec.select_items(all_ids, indices)
        known_positions = session.find_positions(ids, stop=FIRST_NUMBERED_POSITION)
        positions[indices] = [known_positions.get(event_id, NO_POSITION) for event_id in ids]
    is_selected = has_event & (positions != NO_POSITION)
    return positions[is_selected], copy_fields(headers, LABEL_STATE)[is_selected]


def _add_events(session: StreamSession, events: EventRows) -> None:
    progress, positions, derived = session.progress, events.headers["position"], events.derived
    start, end = progress.forgotten_range
    if end <= positions[-1] and positions[0] < end + (end - start) + RETRY_WINDOW_EVENTS:
        session.remove_events(np.array([*session.find_positions(events.ids, start, end).values()], np.int64))
    if events.headers["is_backfilled"][0]:
        progress.backfill_end = max(progress.backfill_end, int(positions[-1]) + 1)
    has_values = ~np.isnan(derived.numeric_values).all(axis=0)
    progress.derived_names.update(
        str(derived.numeric_names[index]) for index in np.flatnonzero(has_values).tolist()
    )
    session.events.add_rows(events)
