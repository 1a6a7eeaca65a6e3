import httpx2
import pytest

from tests.support.archived_api import open_stream_api
from tests.support.services import run_worker
from tests.support.specs import ALL_LEARNERS, make_spec


@pytest.fixture
def http_client(service):
    """An HTTP client of a running service that has the stream `s`."""
    with httpx2.Client(base_url=service, timeout=60) as http_client:
        assert http_client.put("/v1/streams/s", json=make_spec(ALL_LEARNERS)).status_code == 201
        yield http_client


@pytest.fixture
def api(redis_server, archive_url, compiled_kernels):
    """A `StreamApi` with a worker and an archiver."""
    with (
        run_worker(redis_server.url, archive_url=archive_url),
        open_stream_api(redis_server.url, archive_url) as api,
    ):
        yield api
