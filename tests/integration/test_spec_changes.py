"""A change that loses something is reported, and needs confirmation, through every interface."""

import json

import httpx2
import polars as pl
import pytest

from stream_learner.errors import Conflict
from tests.compatibility.recordings import load_recording
from tests.compatibility.streams import restore_stream, start_worker
from tests.support.programs import run_cli
from tests.support.services import run_worker
from tests.support.specs import ALWAYS_FALSE, make_spec
from tests.support.waiting import wait_until, wait_until_drained
lazy from stream_learner_cli.spec_writer import format_spec

SPEC = make_spec([ALWAYS_FALSE], label_window="120d", mature=False)
MISTYPED_SPEC = SPEC | {"label_window": "120s"}
EVENTS = [{"id": index, "x": {"a": 1}, "t": 1_000_000 + 60 * index} for index in range(300)]


def test_put_needs_force_to_end_windows(service, client):
    url = f"{service}/v1/streams/s"
    client.put_spec("s", SPEC)
    client.send("s", EVENTS)
    wait_until_drained(client, "s")
    plan = httpx2.put(f"{url}?dry_run=true", json=MISTYPED_SPEC).json()
    assert plan["expired_events"] == 298
    for query in ("", "?restart=true"):
        response = httpx2.put(url + query, json=MISTYPED_SPEC)
        assert response.status_code == 409 and "298 pending events" in response.text
    assert (client.spec("s"), client.metrics("s")["pending"]) == (SPEC, 300)
    assert httpx2.put(url, json=SPEC | {"label_window": "1d"}).status_code == 200
    assert httpx2.put(f"{url}?force=true", json=MISTYPED_SPEC).json() == plan | {"version": 3}
    wait_until(lambda: client.metrics("s")["expired"] == 298)


def test_plan_counts_stored_events_and_backlog(redis_url, client, compiled_kernels):
    client.put_spec("s", SPEC)
    client.send("s", EVENTS[:100])
    with run_worker(redis_url):
        wait_until_drained(client, "s")
    for event in EVENTS[90:200]:
        client.send("s", event)
    client.send("s", [{"id": index, "y": False, "t": EVENTS[199]["t"]} for index in (5, 150)])
    client.send("s", pl.DataFrame(EVENTS[200:]).unnest("x"))
    with pytest.raises(Conflict, match="296 pending events"):
        client.put_spec("s", MISTYPED_SPEC)
    assert client.apply("s", MISTYPED_SPEC, force=True)["expired_events"] == 296
    with run_worker(redis_url):
        wait_until(lambda: client.metrics("s")["expired"] == 296)


@pytest.mark.parametrize("redis_url", ["fakeredis"], indirect=True)
def test_plan_counts_events_of_unmigrated_stream(redis_url, redis_client, client, compiled_kernels):
    dump = load_recording("format_2/streams.msgpack.gz")["streams"]["chargebacks"]["dump"]
    restore_stream(redis_client, "chargebacks", dump)
    new_spec = client.spec("chargebacks") | {"label_window": "1s", "settle": "1s"}
    plan = client.apply("chargebacks", new_spec, dry_run=True)
    with start_worker(redis_url):
        wait_until_drained(client, "chargebacks")
    migrated_plan = client.apply("chargebacks", new_spec, dry_run=True)
    fields = "expired_events", "expired_settled_events"
    assert sum(map(plan.get, fields)) == sum(map(migrated_plan.get, fields))
    assert plan["expired_events"] > 0


def test_apply_prints_creation_and_losses(redis_url, client, tmp_path):
    def apply_spec(spec, stream, *flags):
        (path := tmp_path / "spec.toml").write_text(format_spec(spec, notes=[]))
        return run_cli("apply", path, "--stream", stream, "--redis-url", redis_url, *flags)

    client.put_spec("checkout", SPEC | {"learners": [ALWAYS_FALSE | {"rules": ["False", "a > 9"]}]})
    client.send("checkout", EVENTS)
    assert "Created a new stream, chekout.\nother streams: checkout" in apply_spec(SPEC, "chekout")
    output = apply_spec(MISTYPED_SPEC, "checkout", "--dry-run")
    assert "'a > 9'" in output and "expired_events: 298" in output and "new stream" not in output
    with pytest.raises(Conflict, match="--force"):
        apply_spec(MISTYPED_SPEC, "checkout")
    apply_spec(MISTYPED_SPEC, "checkout", "--force")
    assert client.spec("checkout")["label_window"] == "120s"


@pytest.mark.parametrize("route", ["events", "labels", None])
def test_verdicts_and_actions_reach_the_stream(route, service, client):
    client.put_spec("s", SPEC)
    client.send("s", [{"id": 1, "x": {}}, {"id": 2, "x": {}}, {"id": 3, "x": {}, "action": "allowed"}])
    verdict = {"id": 1, "y": False, "source": "review", "reviewer": "analyst-7", "note": "confirmed"}
    messages = [{"id": 2, "action": "blocked"}, verdict]
    if route:
        body = "\n".join(map(json.dumps, messages))
        assert httpx2.post(f"{service}/v1/streams/s/{route}", content=body).json() == {"accepted": 2}
    else:
        assert client.send("s", messages) == ["2", "1"]
    metrics = wait_until_drained(client, "s")
    assert (metrics["review"]["verdicts"], metrics["labelled"], metrics["rejected"]) == (1, 1, 0)
    assert [client.event("s", event_id)["action"] for event_id in (2, 3)] == ["blocked", "allowed"]
