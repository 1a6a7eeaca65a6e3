"""The archive's entry point: one database, which holds the archives of many streams."""

import sqlalchemy as sa

from stream_learner.archive import tables
from stream_learner.archive.connection_pool import ConnectionPool
from stream_learner.archive.retention import delete_expired_rows
from stream_learner.archive.stream_archive import StreamArchive
from stream_learner.archive.stream_handle import StreamHandle
from stream_learner.state.store import TableReader


class Archive:
    """The SQLite or PostgreSQL database at `url`. Its first use migrates it. Threads can share it."""

    def __init__(self, url: str) -> None:
        self._pool = ConnectionPool(url)

    def open_stream(self, uid: str, tables: TableReader | None = None) -> StreamArchive:
        """Return the archive of the stream `uid`. A query with a rule reads its spec from `tables`."""
        return StreamArchive(StreamHandle(self._pool, uid, tables))

    def delete_expired(self, before_ms: int) -> None:
        """Delete the events and messages of all streams that were received before `before_ms`."""
        stream_ids = sa.union(
            *(
                sa.select(table.c.stream_id).where(table.c.first_received_at < before_ms)
                for table in (tables.events, tables.messages)
            )
        )
        with self._pool.connect() as connection:
            query = sa.select(tables.streams.c.uid).where(tables.streams.c.id.in_(stream_ids))
            uids = connection.scalars(query).all()
        for uid in uids:
            delete_expired_rows(StreamHandle(self._pool, uid), before_ms)

    def ping(self) -> None:
        """Raise ArchiveUnavailable or StateError unless the database is usable."""
        with self._pool.connect() as connection:
            connection.execute(sa.select(tables.streams.c.id).limit(1))

    def close(self) -> None:
        self._pool.close()
