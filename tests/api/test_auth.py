import os
import socket
import subprocess

import httpx2
import pytest

from stream_learner.errors import InvalidInput
from stream_learner.settings import Settings
from stream_learner_api import peer_credentials
from stream_learner_api.auth import check_auth_settings
from stream_learner_api.peer_credentials import get_peer_uid
from tests.support.programs import require_program
from tests.support.services import run_api
from tests.support.specs import make_spec

NOBODY_UID = 65534


def get_curl_status(*arguments, uid=None):
    options = ["-q", "--noproxy", "*", "-so", os.devnull, "-w", "%{http_code}"]
    return int(subprocess.check_output([require_program("curl"), *options, *arguments], user=uid, cwd="/"))


@pytest.mark.parametrize(
    "tokens",
    [
        {"read_token": "a"},
        {"review_token": "a"},
        {"token": "a", "read_token": "a"},
        {"token": "a", "review_token": "a"},
        {"token": "a", "review_token": "b", "read_token": "b"},
    ],
)
def test_restricted_token_must_differ_from_the_other_tokens(tokens):
    with pytest.raises(InvalidInput, match=f"{list(tokens)[-1].upper()} needs .* set to a different value"):
        check_auth_settings(Settings(**tokens))


def test_without_token_only_loopback_host_and_same_origin_are_allowed():
    with pytest.raises(InvalidInput, match="needs a token"):
        check_auth_settings(Settings(host="0.0.0.0"))
    with run_api("memory://origins") as base_url:
        for headers, expected_status in [
            ({"Host": "other.example"}, 403),
            ({"Origin": "http://other.example"}, 403),
            ({"Origin": base_url}, 200),
            ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
            ({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403),
            ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ]:
            assert httpx2.get(f"{base_url}/v1/streams", headers=headers).status_code == expected_status


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a process as another user")
def test_other_user_can_call_only_probes_without_token():
    with run_api("memory://users") as base_url:
        stream_url = f"{base_url}/v1/streams/s"
        httpx2.put(stream_url, json=make_spec(), timeout=60)
        for method in ("GET", "DELETE"):
            assert get_curl_status("-X", method, stream_url, uid=NOBODY_UID) == 403
        for probe in ("healthz", "readyz"):
            assert get_curl_status(f"{base_url}/{probe}", uid=NOBODY_UID) == 200
        assert get_curl_status(stream_url) == 200
        assert get_curl_status(stream_url.replace("127.0.0.1", "localhost")) == 200
    with run_api("memory://users", token="t") as base_url:
        stream_url = f"{base_url}/v1/streams/s"
        assert get_curl_status("-H", "Authorization: Bearer t", stream_url, uid=NOBODY_UID) == 200


def test_forwarded_request_is_rejected_without_token():
    with (
        run_api("memory://forwarded") as base_url,
        socket.create_connection(("127.0.0.1", httpx2.URL(base_url).port)) as owner_connection,
    ):
        headers = {"X-Forwarded-For": f"127.0.0.1:{owner_connection.getsockname()[1]}"}
        response = httpx2.get(f"{base_url}/v1/streams", headers=headers)
    assert response.status_code == 403 and "token" in response.text


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_only_open_connection_has_peer_uid(host):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as listener:
        server_address = listener.getsockname()[:2]
        with socket.create_connection(server_address) as connection:
            client_address = connection.getsockname()[:2]
            assert get_peer_uid(client_address, server_address) == os.geteuid()
        assert get_peer_uid(client_address, server_address) is None
        assert get_peer_uid(server_address, server_address) is None
    assert get_peer_uid(server_address, server_address) is None


def test_token_is_required_if_peers_cannot_be_identified(monkeypatch):
    monkeypatch.setattr(peer_credentials, "get_peer_uid", lambda *_: None)
    with pytest.raises(InvalidInput, match="set STREAM_LEARNER_TOKEN"):
        check_auth_settings(Settings())
    check_auth_settings(Settings(token="t"))
