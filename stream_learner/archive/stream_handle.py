"""Access to the rows of one stream, which is identified by a random uid and never by its name."""

import contextlib
import functools
import itertools
from collections.abc import Iterator

import msgspec
import numpy as np
import sqlalchemy as sa

from stream_learner.archive import tables
from stream_learner.archive.block_store import BlockStore, batch_blocks, group_by_block
from stream_learner.archive.connection_pool import ConnectionPool
from stream_learner.archive.entries import SpecRecord
from stream_learner.archive.event_rows import EventRows, decode_details, decode_headers
from stream_learner.archive.label_states import LABEL_STATE, LabelStates
from stream_learner.archive.message_rows import MessageRows
from stream_learner.archive.progress import Progress, decode_progress
from stream_learner.archive.spec_records import read_spec_records
from stream_learner.archive.value_hashes import ValueHasher
from stream_learner.state.store import TableReader

_NO_STREAM_ID = -1  # no row has it, so an unknown or deleted stream reads as empty
_MAX_QUERY_POSITIONS = 5000
_MAX_DECODED_BLOCKS = 16  # with all their features


class StreamHandle:
    """`live_tables` are the stream's tables in the state store, where a rule reads the spec and lists."""

    def __init__(self, pool: ConnectionPool, uid: str, live_tables: TableReader | None = None) -> None:
        self.pool, self.uid, self.live_tables, self.hasher = pool, uid, live_tables, ValueHasher(uid)
        self._query = sa.select(tables.streams.c.id, tables.streams.c.progress).where(
            tables.streams.c.uid == uid
        )

    @contextlib.contextmanager
    def begin_read(self) -> Iterator[StreamSession]:
        with self.pool.connect() as connection:
            yield self._open_session(connection, self._query)

    @contextlib.contextmanager
    def begin_write(self, name: str = "") -> Iterator[StreamSession]:
        """Yield a transaction that excludes the stream's other writers, and saves its progress."""
        with self.pool.begin_write() as connection:
            if not connection.execute(self._query).first():
                row = {"uid": self.uid, "name": name, "progress": msgspec.msgpack.encode(Progress())}
                # Another writer can insert it first.
                with contextlib.suppress(sa.exc.IntegrityError), connection.begin_nested():
                    connection.execute(tables.streams.insert(), row)
            yield (session := self._open_session(connection, self._query.with_for_update()))
            progress = msgspec.msgpack.encode(session.progress) if session.exists else None
            update = tables.streams.update().where(tables.streams.c.id == session.stream_id)
            connection.execute(update, {"progress": progress})

    def _open_session(self, connection: sa.Connection, query: sa.Select[int, bytes]) -> StreamSession:
        stream_id, data = connection.execute(query).first() or (_NO_STREAM_ID, None)
        if data is None:
            return StreamSession(connection, _NO_STREAM_ID, Progress(), self.hasher)
        return StreamSession(connection, stream_id, decode_progress(data), self.hasher)


class StreamSession:
    """One stream's tables on one connection."""

    def __init__(
        self, connection: sa.Connection, stream_id: int, progress: Progress, hasher: ValueHasher
    ) -> None:
        self.connection, self.stream_id, self.progress, self.hasher = connection, stream_id, progress, hasher
        self.exists = stream_id != _NO_STREAM_ID  # a write that clears it leaves the stream's tombstone

    @functools.cached_property
    def events(self) -> BlockStore[EventRows]:
        return BlockStore(self.connection, self.stream_id, self.hasher, EventRows)

    @functools.cached_property
    def messages(self) -> BlockStore[MessageRows]:
        return BlockStore(self.connection, self.stream_id, self.hasher, MessageRows)

    @functools.cached_property
    def labels(self) -> LabelStates:
        return LabelStates(self.connection, self.stream_id)

    def read_spec_records(self, versions: list[int] | None = None) -> dict[int, SpecRecord]:
        return read_spec_records(self.connection, self.stream_id, versions)

    def read_events(self, positions: np.ndarray) -> EventRows | None:
        """Return the events at those of the distinct `positions` that exist, in that order."""
        groups = group_by_block(positions)
        blocks = [
            EventRows.decode_fragment(fragment, positions[groups[fragment.block]])
            for batch in itertools.batched(groups, _MAX_DECODED_BLOCKS, strict=False)
            for fragment in self.events.read_fragments(batch, EventRows.PARTS)
        ]
        if not any(block.ids for block in blocks):
            return None
        rows, order = EventRows.concat_rows(blocks), positions.argsort()
        return rows.take_rows(order[positions.searchsorted(rows.headers["position"], sorter=order)].argsort())

    def find_positions(self, ids: list[str], start: int = 0, stop: int = 2**62) -> dict[str, int]:
        """Return the last position from `start` to `stop` of each of `ids` that has one."""
        selected_ids, matches = set(ids), list[tuple[int, str]]()
        for blocks in batch_blocks(self.events.index.find_blocks(self.hasher.hash_ids(ids))):
            for fragment in self.events.read_fragments(blocks, ("headers", "details")):
                pairs = zip(
                    decode_headers(fragment)["position"].tolist(), decode_details(fragment)[0], strict=True
                )
                matches += [pair for pair in pairs if pair[1] in selected_ids and start <= pair[0] < stop]
        return {event_id: position for position, event_id in sorted(matches)}

    def remove_events(self, positions: np.ndarray, *, keeps_postings: bool = False) -> None:
        """Remove the events at `positions` from their blocks, the index and the review queue."""

        def remove_rows(rows: EventRows) -> EventRows:
            return rows.take_rows(np.flatnonzero(~np.isin(rows.headers["position"], positions)))

        self.events.rewrite_blocks(group_by_block(positions), remove_rows, keeps_postings=keeps_postings)
        self.labels.write_states(
            positions, np.zeros(len(positions), LABEL_STATE), np.zeros(len(positions), bool)
        )
        self.close_reviews(positions)
        self.progress.is_complete &= not len(positions)

    def close_reviews(self, positions: np.ndarray) -> None:
        columns = tables.reviews.c
        for batch in itertools.batched(positions.tolist(), _MAX_QUERY_POSITIONS, strict=False):
            conditions = columns.stream_id == self.stream_id, columns.position.in_(batch)
            self.connection.execute(tables.reviews.delete().where(*conditions))
