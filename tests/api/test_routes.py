"""The ingest and stream routes."""

import json

import httpx2
import pytest

from tests.support.redis_servers import RedisServer
from tests.support.services import run_api, run_worker
from tests.support.specs import make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until, wait_until_drained

STREAM = "/v1/streams/s"


def test_stream_lifecycle(http_client, client):
    def get_json(path, **params):
        return http_client.get(STREAM + path, params=params).json()

    messages = generate_delayed_labels(0, 100)
    assert http_client.post(f"{STREAM}/events", json=messages[:100]).json() == {"accepted": 100}
    json_lines = "\n".join(map(json.dumps, messages[100:]))
    assert http_client.post(f"{STREAM}/events", content=json_lines).status_code == 202
    prediction = http_client.post(f"{STREAM}/predict", json={"id": "a/b", "x": {"a": 1}}).json()
    assert set(prediction) == {"id", "prediction", "score", "learners", "decision", "risk"}
    assert http_client.post(f"{STREAM}/predict", json={"id": "a/b", "x": {"a": 2}}).status_code == 409
    assert get_json("/events/a/b")["status"] == "pending"
    assert http_client.post(f"{STREAM}/labels", json={"id": "a/b", "y": True}).status_code == 202
    wait_until_drained(client, "s")

    metrics = get_json("/metrics")
    assert (metrics["labelled"], metrics["rejected"]) == (101, 1)
    winnow = metrics["learners"]["winnow"]
    false_negatives = get_json("/mistakes", learner="winnow", error="false_negative")["mistakes"]
    assert len(false_negatives) == winnow["false_negatives"]
    assert get_json("/history")["learners"]["winnow"]["loss"][-1] == winnow["mistakes"]
    assert get_json("/rejected")["rejected"][0]["id"] == "a/b"
    assert get_json("/experts")["overall"]["leaders"]
    assert "halving" in http_client.get("/v1/theory/streams/s").text
    assert [stream["name"] for stream in http_client.get("/v1/streams").json()["streams"]] == ["s"]
    assert http_client.put(STREAM, json=get_json("")).status_code == 200
    assert http_client.put(STREAM, json=make_spec(features={"a": {"cuts": [1]}})).status_code == 409
    assert http_client.delete(STREAM).status_code == 204
    assert http_client.post(f"{STREAM}/events", json=messages).status_code == 404


@pytest.mark.parametrize(
    ("method", "path", "body", "expected_status", "expected_text"),
    [
        ("POST", "/events", '{"id": 1, "x": {}}\n{"id": 2, "x": {"a": "abc"}}', 422, "line 2"),
        ("POST", "/events", '{"x": {}, "y": true}', 422, "`id`"),
        ("POST", "/events", "", 422, "no message"),
        ("POST", "/labels", '{"id": 1, "x": {}}', 422, "`y`"),
        ("POST", "/predict", '{"id": 1, "y": true}', 422, "`x`"),
        ("POST", "/predict", '{"id": "\\ud800", "x": {}}', 422, ""),
        ("PUT", "", '{"unlabelled": "drop", "learners": [], "oops": 1}', 422, ""),
        ("PUT", "%7Bx", json.dumps(make_spec()), 422, "name"),
        ("GET", "/mistakes?limit=0", "", 422, "limit"),
        ("GET", "/events/unknown", "", 404, "unknown"),
    ],
)
def test_invalid_request_reports_cause_and_stores_nothing(
    http_client, client, method, path, body, expected_status, expected_text
):
    response = http_client.request(method, STREAM + path, content=body)
    assert response.status_code == expected_status
    assert expected_text in response.json()["detail"]
    assert wait_until_drained(client, "s")["events"] == 0


def test_prediction_timeout_backlog_limit_and_body_limit(redis_url, client):
    client.put_spec("s", make_spec())
    with run_api(redis_url, max_backlog=1, predict_timeout=0.01) as base_url:
        response = httpx2.post(f"{base_url}{STREAM}/predict", json={"id": 1, "x": {}})
        assert response.status_code == 504 and "still be processed" in response.text
        response = httpx2.post(f"{base_url}{STREAM}/events", json={"id": 2, "x": {}})
        assert response.status_code == 429 and "retry-after" in response.headers
        assert httpx2.post(f"{base_url}{STREAM}/events", content=b" " * 32_000_001).status_code == 413


def test_api_and_worker_recover_after_redis_restart(tmp_path, compiled_kernels):
    def post_event(id):
        return httpx2.post(f"{base_url}{STREAM}/predict", json={"id": id, "x": {}}, timeout=60).status_code

    server = RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always")
    with server, run_worker(server.url), run_api(server.url) as base_url:
        httpx2.put(base_url + STREAM, json=make_spec(), timeout=60)
        assert post_event(1) == 200
        server.kill()
        assert (post_event(2), httpx2.get(f"{base_url}/readyz").status_code) == (503, 503)
        server.start()
        wait_until(lambda: post_event(2) == 200)
        assert httpx2.get(f"{base_url}{STREAM}/metrics").json()["events"] == 2


def test_put_spec_returns_plan(service):
    url, old_spec = f"{service}/v1/streams/planned", make_spec()
    new_spec = make_spec(features=old_spec["features"] | {"z": {"cuts": [1]}})
    assert httpx2.put(f"{url}?dry_run=true", json=old_spec).json()["created"]
    assert httpx2.get(url).status_code == 404
    assert httpx2.put(url, json=old_spec).status_code == 201
    plan = httpx2.put(f"{url}?dry_run=true", json=new_spec).json()
    assert plan["kept"] == ["fixed_share", "weighted_majority"]
    assert plan["restarted"] == ["find_s", "halving", "winnow"]
    conflict = httpx2.put(url, json=new_spec)
    assert conflict.status_code == 409 and "'halving'" in conflict.json()["detail"]
    assert "review" in httpx2.put(url, json=new_spec | {"review": 2}).json()["detail"]
    assert httpx2.get(url).json() == old_spec
    assert httpx2.put(f"{url}?restart=true", json=new_spec).json() == plan | {"version": 2}
    assert [version["spec"] for version in httpx2.get(f"{url}/specs").json()["specs"]] == [new_spec, old_spec]


@pytest.mark.parametrize("path", ["/dashboard", "/docs", "/v1/streams"])
def test_trailing_slash_redirect_preserves_proxy_prefix(path):
    with run_api("memory://slashes") as base_url:
        location = httpx2.get(f"{base_url}{path}/").headers["location"]
        assert httpx2.get(f"{base_url}/nothing").status_code == 404
    assert httpx2.URL(f"{base_url}/fraud{path}/").join(location) == f"{base_url}/fraud{path}"
