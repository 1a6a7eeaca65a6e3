"""The server ignores `Upgrade`: the request keeps its body, and the connection stays HTTP/1.1."""

import http.client
import json
import socket

import httpx2
import pytest

from tests.support.services import run_api, run_worker
from tests.support.specs import make_spec

UPGRADE_HEAD = b"Host: localhost\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"


@pytest.fixture(scope="module")
def port(compiled_kernels):
    with run_worker("memory://upgrade"), run_api("memory://upgrade") as base_url:
        httpx2.put(f"{base_url}/v1/streams/s", json=make_spec(), timeout=60)
        yield httpx2.URL(base_url).port


@pytest.mark.parametrize("protocol", ["h2c", "websocket", "TLS/1.3"])
@pytest.mark.parametrize("connection_header", ["Upgrade, HTTP2-Settings", "close, upgrade"])
@pytest.mark.parametrize("chunked", [False, True])
def test_body_is_read_despite_upgrade_header(port, protocol, connection_header, chunked):
    headers = {"Connection": connection_header, "Upgrade": protocol}
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=60) as client:
        for method, path, document, expected_status in [
            ("PUT", "", make_spec(), 200),
            ("POST", "/events", {"id": "event", "x": {}}, 202),
            ("POST", "/predict", {"id": "payment", "x": {}}, 200),
            ("GET", "/status", {}, 200),
        ]:
            body = json.dumps(document).encode()
            content = iter([body[:1], body[1:]]) if chunked else body
            response = client.request(method, f"/v1/streams/s{path}", content=content)
            assert response.status_code == expected_status, response.text


def test_pipelined_upgrade_requests_each_get_one_response(port):
    bodies = [b'{"id": "p%d", "x": {}}' % index for index in range(3)]
    template = b"POST /v1/streams/s/predict HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s"
    with socket.create_connection(("127.0.0.1", port), 60) as connection, connection.makefile("rb") as reader:
        connection.sendall(b"".join(template % (UPGRADE_HEAD, len(body), body) for body in bodies))
        for body in bodies:
            assert reader.readline().startswith(b"HTTP/1.1 200")
            content_length = int(http.client.parse_headers(reader)["Content-Length"])
            assert json.loads(reader.read(content_length))["id"] == json.loads(body)["id"]


def test_connect_is_rejected(port):
    with socket.create_connection(("127.0.0.1", port), 60) as connection, connection.makefile("rb") as reader:
        connection.sendall(b"CONNECT /readyz HTTP/1.1\r\n%s\r\n" % UPGRADE_HEAD)
        assert reader.readline().startswith(b"HTTP/1.1 4")
