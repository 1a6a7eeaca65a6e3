"""The time and memory limits on request bodies."""

import contextlib
import socket

import httpx2

from stream_learner_api import app, dependencies
from tests.support.services import run_api
from tests.support.specs import make_spec
from tests.support.waiting import wait_until


@contextlib.contextmanager
def open_stalled_upload(base_url, byte_count):
    """Send `byte_count` bytes of a body that is one byte longer."""
    head = (
        f"POST /v1/streams/s/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: {byte_count + 1}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", httpx2.URL(base_url).port), timeout=30) as connection:
        connection.sendall(head.encode() + b" " * byte_count)
        yield connection


def test_stalled_upload_times_out(monkeypatch):
    monkeypatch.setattr(dependencies, "UPLOAD_TIMEOUT_SECONDS", 0.1)
    with run_api("memory://stalls") as base_url, open_stalled_upload(base_url, 100) as connection:
        assert connection.makefile().read().startswith("HTTP/1.1 408")


def test_buffer_limit_is_shared_and_exempts_small_bodies(monkeypatch):
    def post_event(padding_bytes):
        body = '{"id": 1, "x": {}' + " " * padding_bytes + "}"
        return httpx2.post(f"{base_url}/v1/streams/s/events", content=body).status_code

    monkeypatch.setattr(dependencies, "MAX_BUFFERED_BYTES", 200_000)
    usage = dependencies.UploadUsage()
    monkeypatch.setattr(app, "UploadUsage", lambda: usage)
    with run_api("memory://uploads") as base_url:
        httpx2.put(f"{base_url}/v1/streams/s", json=make_spec(), timeout=60)
        assert [post_event(100_000) for _ in range(3)] == [202] * 3
        with open_stalled_upload(base_url, 200_000):
            # A request sent before this point could cause the stalled upload to be rejected instead.
            wait_until(lambda: usage.buffered_bytes == 200_000)
            assert (post_event(100_000), post_event(0)) == (429, 202)
        wait_until(lambda: post_event(100_000) == 202)
