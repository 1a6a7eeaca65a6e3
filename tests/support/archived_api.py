"""An API with an archive, whose stream `s` sends large payments to review."""

import contextlib
import dataclasses

import httpx2
import msgspec

from stream_learner import Client
from tests.support.services import run_api
from tests.support.specs import ALWAYS_FALSE
from tests.support.waiting import wait_until_drained

REVIEW_SPEC = {
    "amount": "amount",
    "unlabelled": "drop",
    "label_window": "10d",
    "learners": [ALWAYS_FALSE],
    "rules": [{"name": "large", "when": "amount >= 100", "then": "review"}],
}


@dataclasses.dataclass
class StreamApi:
    http: httpx2.Client  # its paths are relative to the stream
    client: Client

    def send_messages(self, *messages):
        self.client.send("s", messages)
        return wait_until_drained(self.client, "s")

    def request_json(self, method, path, expected_status=200, **arguments):
        response = self.http.request(method, path, **arguments)
        assert response.status_code == expected_status, response.text
        return response.json()

    def get_error(self, method, path, expected_status, **arguments):
        return self.request_json(method, path, expected_status, **arguments)["detail"]


def assert_matches_schema(document, schema):
    """Assert that the struct `schema`, which the OpenAPI document describes, has all of the fields."""
    assert msgspec.to_builtins(msgspec.convert(document, schema)) == document


@contextlib.contextmanager
def open_stream_api(redis_url, archive_url=None, spec=REVIEW_SPEC):
    with (
        run_api(redis_url, archive_url=archive_url) as base_url,
        httpx2.Client(base_url=f"{base_url}/v1/streams/s", timeout=60) as http,
        Client(redis_url, archive_url=archive_url, timeout=60) as client,
    ):
        client.put_spec("s", spec)
        yield StreamApi(http, client)
