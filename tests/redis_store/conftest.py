import contextlib

import pytest

from stream_learner.redis_store.connection import RedisConnection


@pytest.fixture
def connection(redis_url):
    with contextlib.closing(RedisConnection(redis_url, 30)) as connection:
        yield connection
