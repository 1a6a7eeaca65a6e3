"""Everything that differs between SQLite and PostgreSQL."""

import functools
import sqlite3
import time
from typing import Any

import sqlalchemy as sa
lazy from psycopg.pq import Format

from stream_learner.archive import tables
from stream_learner.errors import ArchiveUnavailable
lazy from stream_learner.archive.postgres_connection import TimedConnection

CONNECT_TIMEOUT_SECONDS = 5
LOCK_TIMEOUT_SECONDS = 30
_SCHEMA_LOCK_ID = 0x736C5F6172636869  # an arbitrary key of a PostgreSQL advisory lock


class SqliteDialect:
    def create_engine(self, url: sa.URL) -> sa.Engine:
        engine = sa.create_engine(url, hide_parameters=True, connect_args={"timeout": LOCK_TIMEOUT_SECONDS})
        sa.event.listen(engine, "connect", self._configure_connection)
        return engine

    def begin_write(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def lock_schema(self, connection: sa.Connection) -> None:
        """A write transaction already excludes all others."""

    def purge_deleted_data(self, connection: sa.Connection) -> None:
        """`secure_delete` has zeroed the freed pages. Copy them to the database file, and empty the WAL."""
        if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
            raise ArchiveUnavailable(
                f"the archive is unavailable: a reader has held its WAL for {LOCK_TIMEOUT_SECONDS} seconds"
            )

    def _configure_connection(self, connection: sqlite3.Connection, _record: Any) -> None:
        connection.isolation_level = None  # `begin_write` starts transactions
        connection.execute("PRAGMA page_size = 16384")  # of a new file. A block takes fewer reads.
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA synchronous = FULL")  # the outbox is trimmed once a write returns
        connection.execute("PRAGMA journal_size_limit = 64000000")
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while True:  # SQLite does not wait for the lock with which a new file changes its journal mode
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(0.01)


class PostgresDialect:
    def create_engine(self, url: sa.URL) -> sa.Engine:
        engine = sa.create_engine(
            url.set(query={"connect_timeout": str(CONNECT_TIMEOUT_SECONDS), **url.query}),
            hide_parameters=True,
            pool_pre_ping=True,
            isolation_level="READ COMMITTED",
        )
        sa.event.listen(engine, "do_connect", self._open_connection)
        # The ping that precedes a checkout has the short timeout, so a frozen server is reported quickly.
        sa.event.listen(engine, "checkout", functools.partial(self._set_timeout, 2 * LOCK_TIMEOUT_SECONDS))
        sa.event.listen(engine, "checkin", functools.partial(self._set_timeout, CONNECT_TIMEOUT_SECONDS))
        sa.event.listen(engine, "before_cursor_execute", self._select_result_format, named=True)
        return engine

    def begin_write(self, connection: sa.Connection) -> None:
        """Limit how long a frozen writer can hold its locks, and how long another waits for them."""
        connection.exec_driver_sql(
            f"SELECT set_config('lock_timeout', '{LOCK_TIMEOUT_SECONDS}s', true), "
            f"set_config('idle_in_transaction_session_timeout', '{2 * LOCK_TIMEOUT_SECONDS}s', true)"
        )

    def lock_schema(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK_ID)))

    def purge_deleted_data(self, connection: sa.Connection) -> None:
        """Rewrite the small table of keys. Without its key, a replaced block cannot be decrypted."""
        connection.execution_options(isolation_level="AUTOCOMMIT")
        connection.exec_driver_sql(
            f"SET lock_timeout = '{CONNECT_TIMEOUT_SECONDS}s'"
        )  # readers queue behind it
        connection.exec_driver_sql(f"VACUUM FULL {tables.block_keys.name}")

    def _open_connection(
        self, _dialect: Any, _record: Any, arguments: list[Any], options: dict[str, Any]
    ) -> Any:
        return TimedConnection.connect(*arguments, **options)

    def _select_result_format(self, cursor: Any, context: Any, **_: Any) -> None:
        if context.execution_options.get("binary_results"):  # as text, a blob is twice as large
            cursor.format = Format.BINARY

    def _set_timeout(self, seconds: float, connection: Any, *_: Any) -> None:
        if connection is not None:  # it is None once the connection has failed
            connection.reply_timeout = seconds
