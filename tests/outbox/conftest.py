import pytest

from tests.support.specs import ALWAYS_FALSE, make_spec

SPEC = make_spec([ALWAYS_FALSE])


@pytest.fixture
def redis_url(redis_server, compiled_kernels):
    return redis_server.url


@pytest.fixture
def send_events(client):
    """Create the stream "s", and return a function that sends it the events with the given ids."""
    client.put_spec("s", SPEC)
    return lambda ids: client.send(
        "s", [{"id": index, "x": {"a": index, "card": f"c{index}"}} for index in ids]
    )
