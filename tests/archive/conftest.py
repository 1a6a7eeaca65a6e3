import contextlib

import pytest

from stream_learner.archive.database import Archive
from tests.support.postgres_servers import run_postgres


@pytest.fixture(scope="session")
def postgres_server():
    with run_postgres("-c", "fsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def archive_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'archive.sqlite3'}"
    return request.getfixturevalue("postgres_server").create_database()


@pytest.fixture
def archive(archive_url):
    with contextlib.closing(Archive(archive_url)) as archive:
        yield archive
