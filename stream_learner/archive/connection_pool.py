"""Connections to the archive's database. Its errors are translated here."""

import contextlib
from collections.abc import Iterator

import sqlalchemy as sa

from stream_learner.archive.dialects import PostgresDialect, SqliteDialect
from stream_learner.archive.urls import make_url_error, validate_archive_url
from stream_learner.errors import ArchiveUnavailable
from stream_learner.migrations.sql.upgrade import SCHEMA_REVISION, read_revision, upgrade_schema


class ConnectionPool:
    """The first connection migrates the database. Any database error is raised as ArchiveUnavailable."""

    def __init__(self, url: str) -> None:
        try:
            parsed_url = sa.make_url(validate_archive_url(url))
        except sa.exc.ArgumentError, ValueError:
            raise make_url_error() from None
        self._dialect = SqliteDialect() if parsed_url.drivername == "sqlite" else PostgresDialect()
        self._engine, self._is_migrated = self._dialect.create_engine(parsed_url), False

    @contextlib.contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """Yield a connection on which each statement reads the latest commit."""
        try:
            with self._engine.connect() as connection:
                if not self._is_migrated:
                    self._migrate_schema(connection)
                yield connection
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise ArchiveUnavailable(f"the archive is unavailable: {cause}") from None
        except sa.exc.TimeoutError:
            raise ArchiveUnavailable("the archive is unavailable: all connections are in use") from None

    @contextlib.contextmanager
    def begin_write(self) -> Iterator[sa.Connection]:
        """Yield a connection whose transaction commits if the block succeeds."""
        with self.connect() as connection:
            self._dialect.begin_write(connection)
            yield connection
            connection.commit()

    def purge_deleted_data(self) -> None:
        """Make the data that has been deleted unrecoverable from the database's tables."""
        with self.connect() as connection:
            self._dialect.purge_deleted_data(connection)

    def close(self) -> None:
        self._engine.dispose()

    def _migrate_schema(self, connection: sa.Connection) -> None:
        if read_revision(connection) != SCHEMA_REVISION:
            self._dialect.begin_write(connection)
            self._dialect.lock_schema(connection)
            upgrade_schema(connection)
        connection.commit()
        self._is_migrated = True
