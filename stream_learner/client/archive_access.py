"""Opens a stream's archive for a client, once the archive has the stream's earlier commits."""

import contextlib
import os
import time
from collections.abc import Iterator

from stream_learner.archive.urls import validate_archive_url
from stream_learner.client.archive_location import find_archive_url
from stream_learner.errors import ArchiveNotConfigured, ArchiveUnavailable
from stream_learner.redis_store.connection import CIRCUIT_BREAKER_FACTOR, RedisConnection
from stream_learner.redis_store.input_progress import wait_for_input
from stream_learner.redis_store.outbox import get_archive_id, is_archive_current
from stream_learner.redis_store.spec_store import StreamTables
from stream_learner.state.store import Table
lazy from stream_learner.archive.database import Archive
lazy from stream_learner.archive.stream_archive import StreamArchive

_SETTING = "STREAM_LEARNER_ARCHIVE_URL (--archive-url, or a Client's `archive_url`)"
INPUT_WAIT_SECONDS = 0.1  # enough for a few messages. A page must not wait for a backlog.
_UNARCHIVED_ID = "0" * 32  # has no rows


class ArchiveAccess:
    """With no `url`, it uses the archive of `find_archive_url`. It imports SQLAlchemy on first use."""

    def __init__(
        self, connection: RedisConnection, url: str | None, data_dir: str | os.PathLike[str] | None
    ) -> None:
        self._connection, self._data_dir = connection, data_dir
        self._url = url and validate_archive_url(url)
        self._archives_by_pid: dict[int, Archive] = {}  # a forked child uses none of its parent's sockets
        self._verified_ids_by_name: dict[str, str] = {}
        self._retry_time, self._last_error = 0.0, ""

    def close(self) -> None:
        if archive := self._archives_by_pid.pop(os.getpid(), None):
            archive.close()

    @contextlib.contextmanager
    def guard_lookup(self) -> Iterator[None]:
        """A circuit breaker: fail immediately if an earlier lookup timed out recently."""
        if (start := time.monotonic()) < self._retry_time:
            raise ArchiveUnavailable(self._last_error)
        try:
            yield
        except ArchiveUnavailable as error:
            self._last_error = str(error)
            self._retry_time = start + CIRCUIT_BREAKER_FACTOR * (time.monotonic() - start)
            raise

    def is_stream_archived(self, stream_name: str) -> bool:
        return bool(self._find_url() and get_archive_id(self._connection, stream_name))

    def open_stream(self, stream_name: str, *, wait: bool = True) -> StreamArchive:
        """With `wait`, first wait briefly for the worker and the archiver, so that earlier writes are read.

        Raise NotFound if the stream is missing, and ArchiveNotConfigured if this database does not hold it.
        """
        tables = StreamTables(self._connection, stream_name)
        tables.get_values(Table.STATE, ())
        archive, archive_id = self._get_archive(), get_archive_id(self._connection, stream_name)
        if wait:
            wait_for_input(self._connection, stream_name, INPUT_WAIT_SECONDS)
        if not archive_id or archive_id != self._verified_ids_by_name.get(stream_name):
            return self._open_unverified_stream(archive, stream_name, tables)
        if wait:
            is_archive_current(self._connection, stream_name)
        return archive.open_stream(archive_id, tables)

    def wait_until_current(self, stream_name: str, timeout: float) -> bool:
        """Return whether the archive has all earlier input, after up to `timeout` seconds for each stage."""
        is_processed = wait_for_input(self._connection, stream_name, timeout)
        return is_archive_current(self._connection, stream_name, timeout) and is_processed

    def _open_unverified_stream(self, archive: Archive, name: str, tables: StreamTables) -> StreamArchive:
        """A database that no worker writes to would return empty results, so it is an error."""
        has_events = tables.read_state().join.counters.events > 0
        is_current = is_archive_current(self._connection, name)
        archive_id = get_archive_id(self._connection, name)
        stream = archive.open_stream(archive_id or _UNARCHIVED_ID, tables)
        if archive_id and any(stream.get_cursor()):
            self._verified_ids_by_name[name] = archive_id
        elif has_events and is_current:
            raise ArchiveNotConfigured(
                f"the archive has none of the events of stream {name!r}: set {_SETTING} to the same database "
                "here and on the workers"
            )
        return stream

    def _find_url(self) -> str | None:
        self._url = self._url or find_archive_url(self._data_dir)
        return self._url

    def _get_archive(self) -> Archive:
        if not (url := self._find_url()):
            raise ArchiveNotConfigured(f"this operation needs the archive: set {_SETTING}")
        archives, pid = self._archives_by_pid, os.getpid()
        return archives.get(pid) or archives.setdefault(pid, Archive(url))
