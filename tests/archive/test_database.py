import contextlib
import os
import signal
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from stream_learner.archive import tables
from stream_learner.archive.connection_pool import ConnectionPool
from stream_learner.archive.database import Archive
from stream_learner.errors import ArchiveUnavailable, InvalidInput, StateError
from stream_learner.migrations.sql.upgrade import SCHEMA_REVISION, VERSION_TABLE, read_revision
from tests.archive.harness import ArchivedStream, send_payments

CONNECT_SCRIPT = """
import sys, alembic.command
from stream_learner.archive.connection_pool import ConnectionPool
pool = ConnectionPool(sys.argv[1])
print(flush=True)
sys.stdin.read()
with pool.connect():
    pass
"""


def test_processes_that_start_together_migrate_to_the_declared_tables(archive_url):
    command, pipe = [sys.executable, "-c", CONNECT_SCRIPT, archive_url], subprocess.PIPE
    with contextlib.ExitStack() as cleanup:
        processes = [
            cleanup.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe)) for _ in range(3)
        ]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
    assert [process.returncode for process in processes] == [0, 0, 0]
    with contextlib.closing(ConnectionPool(archive_url)) as pool, pool.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
        assert read_revision(connection) == SCHEMA_REVISION


def test_newer_schema_is_refused(archive, archive_url):
    with contextlib.closing(ConnectionPool(archive_url)) as pool, pool.begin_write() as connection:
        connection.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    for _ in range(2):
        with pytest.raises(StateError, match=r"schema 9999.*upgrade stream-learner"):
            archive.ping()


@pytest.mark.parametrize(
    "url", ["mysql://user:secret@host/db", "sqlite://", "secret", "postgresql://a:secret@b:c/d"]
)
def test_invalid_url_is_refused_without_its_password(url):
    with pytest.raises(InvalidInput, match="STREAM_LEARNER_ARCHIVE_URL") as error:
        Archive(url)
    assert "secret" not in str(error.value)


def test_full_sqlite_disk_names_the_cause_and_loses_nothing(tmp_path):
    with contextlib.closing(Archive(f"sqlite:///{tmp_path}/archive.sqlite3")) as archive:
        stream = ArchivedStream(archive)
        with archive._pool.connect() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")
        with pytest.raises(ArchiveUnavailable, match="disk is full"):
            send_payments(stream, 1, 600)
        archive.close()
        assert stream.flush().get_summary()["events"] == len(stream.predictions)


def test_postgres_outages_name_the_cause_and_lose_nothing(postgres_server):
    with contextlib.closing(Archive(postgres_server.create_database())) as archive:
        stream = ArchivedStream(archive)
        send_payments(stream, 2, 50)
        postgres_server.kill()
        try:
            with pytest.raises(ArchiveUnavailable, match="Connection refused"):
                stream.send({"id": "during", "x": {}}).flush()
        finally:
            postgres_server.start()
        assert stream.flush().get_summary()["events"] == 51

        with pytest.raises(ArchiveUnavailable, match="did not reply"), archive._pool.connect() as connection:
            backend_pid = connection.scalar(sa.select(sa.func.pg_backend_pid()))
            connection.connection.driver_connection.reply_timeout = 0.2
            os.kill(backend_pid, signal.SIGSTOP)
            try:
                connection.execute(sa.select(1))
            finally:
                os.kill(backend_pid, signal.SIGCONT)
        archive.ping()
