"""Deletes old rows, or all rows of a stream, in transactions that are too short to stall the archiver."""

import numpy as np
import sqlalchemy as sa

from stream_learner.archive import tables
from stream_learner.archive.block_store import MAX_QUERY_BLOCKS
from stream_learner.archive.event_rows import decode_headers
from stream_learner.archive.message_rows import MessageRows
from stream_learner.archive.stream_handle import StreamHandle, StreamSession

# Each table, with a column that divides its rows into small groups. The keys go first.
_STREAM_TABLES = [
    (tables.block_keys.c.block, 100_000),
    (tables.events.c.block, 4 * MAX_QUERY_BLOCKS),
    (tables.messages.c.block, 4 * MAX_QUERY_BLOCKS),
    (tables.postings.c.node, 4 * MAX_QUERY_BLOCKS),
    (tables.label_states.c.block, 10_000),
    (tables.reviews.c.position, 100_000),
    (tables.spec_versions.c.version, 1000),
    (tables.erasures.c.token, 100_000),
]


def delete_stream(handle: StreamHandle) -> None:
    """Leave only a tombstone, which makes later writes do nothing. A repeat resumes the deletion."""
    streams = tables.streams
    with handle.begin_write() as session:
        stream_id = session.connection.scalar(sa.select(streams.c.id).where(streams.c.uid == handle.uid))
        session.exists = False
    for column, limit in _STREAM_TABLES:
        is_own = column.table.c.stream_id == stream_id
        group = sa.select(column).where(is_own).limit(limit).correlate(None)
        row_count = 1
        while row_count:
            with handle.pool.begin_write() as connection:
                row_count = connection.execute(
                    column.table.delete().where(is_own, column.in_(group))
                ).rowcount
    handle.pool.purge_deleted_data()


def delete_expired_rows(handle: StreamHandle, before_ms: int) -> None:
    """Delete the events and messages that were received before `before_ms`."""
    for delete_rows in (_delete_events, _delete_messages):
        while True:
            with handle.begin_write() as session:
                if not delete_rows(session, before_ms):
                    break


def _delete_events(session: StreamSession, before_ms: int) -> bool:
    blocks = session.events.list_blocks(tables.events.c.first_received_at < before_ms, limit=MAX_QUERY_BLOCKS)
    if blocks:
        headers = np.concatenate(
            list(map(decode_headers, session.events.read_fragments(blocks, ["headers"])))
        )
        session.remove_events(headers["position"][headers["received_at"] < before_ms], keeps_postings=True)
    return bool(blocks)


def _delete_messages(session: StreamSession, before_ms: int) -> bool:
    def remove_rows(rows: MessageRows) -> MessageRows:
        return rows.take_rows(np.flatnonzero(rows.headers["received_at"] >= before_ms))

    is_expired = tables.messages.c.first_received_at < before_ms
    if blocks := session.messages.list_blocks(is_expired, limit=MAX_QUERY_BLOCKS):
        session.messages.rewrite_blocks(blocks, remove_rows, keeps_postings=True)
        session.progress.is_complete = False
    return bool(blocks)
