import gc
import os
import types
import uuid

import pytest

from stream_learner import Client
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.settings import ENV_PREFIX
from tests.support.redis_servers import RedisServer
from tests.support.services import run_api, run_worker
lazy from stream_learner_workers.warm_up import warm_up


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    for name in [name for name in os.environ if name.startswith(ENV_PREFIX)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.getbasetemp() / uuid.uuid4().hex))


@pytest.fixture(scope="session")
def compiled_kernels():
    warm_up()
    gc.unfreeze()  # gc.get_referrers skips frozen objects, which makes Hypothesis warn about its PRNG


@pytest.fixture(scope="session")
def shared_redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_server(shared_redis_server):
    """A real server with no data."""
    shared_redis_server.admin.flushall()
    return shared_redis_server


@pytest.fixture(params=["fakeredis", "redis"])
def redis_url(request):
    if request.param == "fakeredis":
        return f"memory://{uuid.uuid4().hex}"
    return request.getfixturevalue("redis_server").url


@pytest.fixture
def redis_client(redis_url):
    """A redis-py client, for direct access to the keys."""
    with RedisConnection(redis_url, timeout=90).use_client() as client:
        yield client


@pytest.fixture
def client(redis_url):
    with Client(redis_url, timeout=60) as client:
        yield client


@pytest.fixture
def worker(redis_url, compiled_kernels):
    with run_worker(redis_url) as worker:
        yield worker


@pytest.fixture
def service(redis_url, worker):
    """The base URL of an API that has a worker."""
    with run_api(redis_url) as base_url:
        yield base_url


@pytest.fixture
def archive_url(tmp_path):
    return f"sqlite:///{tmp_path}/archive.sqlite3"


@pytest.fixture
def archived_service(redis_url, archive_url, compiled_kernels):
    """A running worker and archiver. Pass `settings` to `run_api` to add an API."""
    with run_worker(redis_url, archive_url=archive_url):
        settings = {"archive_url": archive_url}
        yield types.SimpleNamespace(redis_url=redis_url, archive_url=archive_url, settings=settings)
