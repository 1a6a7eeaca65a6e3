"""Finds events: by id, by a filter, or by the keys that they share with another event."""

import reprlib
import time
from collections.abc import Sequence

import numpy as np

from stream_learner.archive.block_store import MAX_QUERY_BLOCKS
from stream_learner.archive.documents import build_event_documents, build_history, validate_page_size
from stream_learner.archive.filters import EventFilter
from stream_learner.archive.progress import NO_POSITION
from stream_learner.archive.scan import EventScan
from stream_learner.archive.stream_handle import StreamHandle, StreamSession
from stream_learner.errors import InvalidInput, NotFound
from stream_learner.features.values import convert_to_key
from stream_learner.messages.outputs import Document
from stream_learner.rules.parser import format_feature_reference

SEARCH_TIMEOUT_SECONDS = 10.0


def search_events(
    handle: StreamHandle,
    event_filter: EventFilter,
    limit: int,
    before: str | None,
    timeout: float,
    excluded_position: int = NO_POSITION,
) -> Document:
    """Return a page of events, the last received first. After `timeout` seconds, the page ends early."""
    validate_page_size(limit)
    scan = EventScan(handle, event_filter)
    if before:
        scan.end_position = min(scan.end_position, _parse_cursor(before))
    positions, cursor, deadline = list[int](), None, time.monotonic() + timeout
    max_blocks, reads_states = min(max(limit, 8), MAX_QUERY_BLOCKS), event_filter.get_label_code() is not None
    for chunk, is_selected in scan.iterate_chunks(
        reverse=True, max_blocks=max_blocks, reads_states=reads_states
    ):
        is_selected &= chunk.headers["position"] != excluded_position
        positions += np.sort(chunk.headers["position"][is_selected])[::-1][: limit + 1].tolist()
        if len(positions) > limit or time.monotonic() > deadline:
            first_position = min(int(chunk.headers["position"].min()), scan.end_position - 1)
            cursor = str(positions[limit - 1] if len(positions) > limit else first_position)
            break
    with handle.begin_read() as session:
        documents = build_event_documents(session, np.array(positions[:limit], np.int64))
    return {"events": list(documents.values()), "next": cursor}


def get_event(handle: StreamHandle, event_id: str) -> Document:
    """Return the latest event with this id, and its history."""
    with handle.begin_read() as session:
        position, document = _find_event(session, event_id)
        return document | {"history": build_history(session, event_id, position)}


def list_related_events(
    handle: StreamHandle, event_id: str, features: Sequence[str] | None, limit: int
) -> list[Document]:
    """Return, for each of the event's keys, a page of the other events that have its value."""
    validate_page_size(limit)
    with handle.begin_read() as session:
        position, event = _find_event(session, event_id)
        if features is None:
            specs = [record.spec for _, record in sorted(session.read_spec_records().items()) if record.spec]
            profiles = specs[-1].get("profiles", ()) if specs else ()
            features = [name for profile in profiles for name in profile["by"]]
    groups = []
    for name in dict.fromkeys(features):
        if (text := convert_to_key(name, value := event["sent"].get(name))) is not None:
            where = EventFilter(f"{format_feature_reference(name)} == {text!r}")
            page = search_events(handle, where, limit, None, SEARCH_TIMEOUT_SECONDS, position)
            groups.append({"feature": name, "value": value, **page})
    return groups


def _find_event(session: StreamSession, event_id: str) -> tuple[int, Document]:
    positions = np.array(list(session.find_positions([event_id]).values()), np.int64)
    if not (documents := build_event_documents(session, positions)):
        raise NotFound(f"the archive has no event with id {reprlib.repr(event_id)}")
    return documents.popitem()


def _parse_cursor(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 18):
        raise InvalidInput(f"`before` must be the `next` of an earlier page, got {reprlib.repr(cursor)}")
    return int(cursor)
