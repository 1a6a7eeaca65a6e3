"""Reads a stream's input back in order, so that a replay of it repeats the served predictions."""

from collections.abc import Iterator

import numpy as np

from stream_learner.archive import tables
from stream_learner.archive.entries import Command
from stream_learner.archive.event_rows import EventRows
from stream_learner.archive.filters import ALL_EVENTS
from stream_learner.archive.message_rows import MessageRows
from stream_learner.archive.scan import EventScan
from stream_learner.archive.stream_handle import StreamHandle
from stream_learner.features.rows import FeatureRows
from stream_learner.messages.batch import MessageBatch
from stream_learner.messages.decoder import NO_MESSAGE
from stream_learner.messages.message import ALLOWED, BLOCKED, HISTORICAL, VERDICT
from stream_learner.state.processed_batch import ACTION_APPLIED, EVENT_APPLIED

BLOCKS_PER_BATCH = 16
NO_EFFECT_REASON = "the message was a duplicate or was rejected, so the archive does not have all of it"


def read_input(handle: StreamHandle) -> Iterator[MessageBatch | Command]:
    with handle.begin_read() as session:
        progress = session.progress
    yield from _read_backfilled_events(handle, progress.backfill_end)
    first_block = 0
    while True:
        with handle.begin_read() as session:
            blocks = session.messages.list_blocks(
                tables.messages.c.block >= first_block, limit=BLOCKS_PER_BATCH
            )
            rows = session.messages.read_rows(blocks)
        if not rows or rows.headers["position"][0] >= progress.next_message_position:
            return
        first_block, start = blocks[-1] + 1, 0
        row_count = int(rows.headers["position"].searchsorted(progress.next_message_position))
        for stop in [*(index for index in range(row_count) if rows.commands[index] is not None), row_count]:
            if start < stop:
                yield _build_batch(handle, rows.take_rows(np.arange(start, stop)))
            if stop < row_count:
                yield Command(rows.commands[stop], int(rows.headers["received_at"][stop]))
            start = stop + 1


def _build_batch(handle: StreamHandle, rows: MessageRows) -> MessageBatch:
    """A retry keeps only its label and action. A message with no effect stays, as it refills a rate limit."""
    headers = rows.headers
    is_new = headers["effects"] & EVENT_APPLIED != 0
    with handle.begin_read() as session:
        events = session.read_events(headers["event_position"][is_new])
    is_event = is_new & np.isin(headers["event_position"], events.headers["position"] if events else [])
    has_action = headers["effects"] & ACTION_APPLIED != 0
    rejected_indices = np.flatnonzero((headers["effects"] == 0) | is_new & ~is_event).tolist()
    return MessageBatch(
        rows.ids,
        is_event,
        events.sent if events else FeatureRows([], np.empty((0, 0))),
        headers["label"].copy(),
        headers["time"].copy(),
        headers["revision"].copy(),
        np.where(has_action, headers["flags"], headers["flags"] & (VERDICT | HISTORICAL)),
        headers["received_at"].copy(),
        {index: NO_MESSAGE if headers["is_tick"][index] else NO_EFFECT_REASON for index in rejected_indices},
    )


def _read_backfilled_events(handle: StreamHandle, end_position: int) -> Iterator[MessageBatch]:
    """These events have no messages, so each comes with its current label and action."""
    scan = EventScan(handle, ALL_EVENTS)
    scan.end_position = end_position
    for chunk, _ in scan.iterate_chunks(max_blocks=BLOCKS_PER_BATCH):
        with handle.begin_read() as session:
            events = session.read_events(np.sort(chunk.headers["position"][chunk.headers["is_backfilled"]]))
            states = session.labels.read_states(events.headers["position"]) if events else None
        if events and states is not None:
            yield _convert_events(events, states)


def _convert_events(events: EventRows, states: np.ndarray) -> MessageBatch:
    times, flags = events.headers["time"].copy(), states["flags"] & (VERDICT | BLOCKED | ALLOWED | HISTORICAL)
    is_event = np.ones(len(times), bool)
    return MessageBatch(
        events.ids,
        is_event,
        events.sent,
        states["label"].copy(),
        times,
        states["revision"].copy(),
        flags,
        times,
    )
