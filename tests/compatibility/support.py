"""Adapts the suite's shared utilities and fixtures. If one of them is renamed, only this module changes."""

import pytest

from stream_learner.settings import Settings
from tests.support.programs import run_cli
from tests.support.services import run_api, run_worker
from tests.support.waiting import wait_until, wait_until_drained

__all__ = [
    "Settings",
    "fakeredis_only",
    "run_api",
    "run_cli",
    "run_worker",
    "wait_until",
    "wait_until_drained",
]

# By default, a test that uses `redis_url` runs on both fakeredis and redis-server.
fakeredis_only = pytest.mark.parametrize("redis_url", ["fakeredis"], indirect=True)


@pytest.fixture
def redis_connection(redis_client, compiled_kernels):
    """A redis-py client for `redis_url`. The kernels are compiled first, so that no worker times out."""
    return redis_client
