import subprocess
import sys

import pandas as pd
import pytest

from stream_learner import Client
from stream_learner.errors import Backlogged, Conflict, MessageError, NotFound, PredictionTimeout
from stream_learner.redis_store import producer
from tests.support.services import run_worker
from tests.support.specs import ALWAYS_TRUE, POOL_LEARNERS, make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until, wait_until_drained


def test_import_loads_no_heavy_library():
    program = "import sys, stream_learner; stream_learner.Client; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"numba", "river", "polars", "xgboost", "fakeredis"}.isdisjoint(modules)


def test_clients_run_without_fcntl(redis_server, compiled_kernels):
    program = f"""
import asyncio, sys
sys.modules["fcntl"] = None
from stream_learner import AsyncClient, Client
with Client({redis_server.url!r}) as client:
    client.put_spec("s", {make_spec([ALWAYS_TRUE])!r})
    client.send("s", {{"x": {{}}}})
    print(client.predict("s", {{}}, timeout=60)["decision"])
print(asyncio.run(AsyncClient({redis_server.url!r}).metrics("s"))["events"])
"""
    with run_worker(redis_server.url):
        assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["block", "2"]


def test_predict_repeats_its_prediction_and_rejects_changed_event(client, worker):
    client.put_spec("s", make_spec())
    first = client.predict("s", {"a": 1}, id=1, timeout=60)
    client.send("s", [{"id": index, "x": {"a": 1}, "y": True} for index in range(2, 30)])
    assert client.predict("s", {"a": 1}, id="1", timeout=60) == first
    assert client.predict("s", {"a": 1}, timeout=60)["prediction"] is not first["prediction"]
    with pytest.raises(Conflict):
        client.predict("s", {"a": 2}, id=1, timeout=60)


def test_event_is_processed_after_prediction_timeout(redis_url, client, compiled_kernels):
    client.put_spec("s", make_spec())
    with pytest.raises(PredictionTimeout):
        client.predict("s", {"a": 1}, id=1, timeout=0.01)
    with run_worker(redis_url):
        assert wait_until_drained(client, "s")["pending"] == 1


@pytest.mark.parametrize(
    "batch",
    [[{"x": {"a": 1}}, {"x": {"a": "abc"}}], pd.DataFrame({"a": ["1", "abc"]})],
    ids=["dicts", "frame"],
)
def test_batch_with_invalid_message_stores_nothing(client, batch):
    client.put_spec("s", make_spec())
    with pytest.raises(MessageError, match=r"line 2.*'a'"):
        client.send("s", batch)
    assert client.metrics("s")["backlog"] == 0


@pytest.mark.parametrize(("time", "expected_error"), [("soon", "`t` must be"), (1e11, "future")])
def test_send_rejects_invalid_time(time, expected_error, client):
    client.put_spec("s", make_spec())
    with pytest.raises(MessageError, match=f"line 2: .*{expected_error}"):
        client.send("s", [{"x": {}, "t": "2024-03-01"}, {"x": {}, "t": time}])


def test_backlog_is_counted_and_limited_in_messages(redis_url):
    with Client(redis_url, max_backlog=10) as client:
        client.put_spec("s", make_spec())
        client.send("s", generate_delayed_labels(0, 6))
        assert client.metrics("s")["backlog"] == 12
        with pytest.raises(Backlogged):
            client.send("s", {"x": {}})


def test_backlog_is_limited_in_bytes(redis_url, client, monkeypatch, compiled_kernels):
    monkeypatch.setattr(producer, "MAX_BACKLOG_BYTES", 25_000)
    client.put_spec("s", make_spec([ALWAYS_TRUE]))
    for _ in range(2):
        for _ in range(3):
            client.send("s", {"x": {"note": "n" * 10_000}})
        with pytest.raises(Backlogged, match="bytes"):
            client.send("s", {"x": {}})
        with run_worker(redis_url):
            wait_until_drained(client, "s")


def test_spec_change_applies_in_input_order(redis_url, client, compiled_kernels):
    assert client.put_spec("s", make_spec(POOL_LEARNERS[:1])) is True
    client.send("s", {"id": 1, "x": {}})
    assert client.put_spec("s", make_spec(POOL_LEARNERS[:2])) is False
    client.send("s", {"id": 2, "x": {}})
    with run_worker(redis_url):
        assert wait_until_drained(client, "s")["serve"] == "halving"
    assert [len(prediction["learners"]) for prediction in client.follow("s", wait=False)] == [1, 2]


def test_feature_type_cannot_change(client):
    def put_rules(*rules):
        learners = [ALWAYS_TRUE | {"name": f"r{len(rule)}", "rules": [rule]} for rule in rules]
        client.put_spec("s", {"unlabelled": "drop", "learners": learners})

    put_rules("zip == '02134'")
    with pytest.raises(Conflict, match="'zip' is a category"):
        put_rules("zip == '02134'", "zip > 90000")
    put_rules("amount > 5")
    with pytest.raises(Conflict, match="'zip' is a category"):
        put_rules("zip > 90000")
    client.send("s", {"x": {"zip": "SW1A"}})


def test_delete_removes_all_keys_and_frees_the_name(client, redis_client, worker):
    for _ in range(2):
        client.put_spec("s", make_spec())
        client.send("s", generate_delayed_labels(0, 20))
        assert wait_until_drained(client, "s")["labelled"] == 20
        client.delete("s")
        assert redis_client.keys("sl:{s}:*") == []
        with pytest.raises(NotFound):
            client.metrics("s")


def test_every_read_of_missing_stream_raises_not_found(client):
    methods = client.status, client.spec, client.specs, client.experts, client.history, client.mistakes
    for method in (*methods, client.rejected, lambda name: client.event(name, 1)):
        with pytest.raises(NotFound, match="no stream named 's'"):
            method("s")


def test_quick_status_omits_only_trimmed_count(client, redis_client):
    client.put_spec("s", make_spec())
    for _ in range(3):
        client.send("s", {"x": {}})
    redis_client.xtrim("sl:{s}:in", 1, approximate=False)
    full_status, quick_status = client.status("s"), client.status("s", quick=True)
    assert full_status["metrics"]["trimmed"] == 2
    assert quick_status == full_status | {"metrics": full_status["metrics"] | {"trimmed": 0}}


def test_follow_reports_gap_after_trim(redis_url, client, redis_client, compiled_kernels):
    client.put_spec("s", make_spec([ALWAYS_TRUE]))
    with run_worker(redis_url):
        for event_id in range(3):
            client.predict("s", {}, id=event_id, timeout=60)
    first_entry, _, last_entry = (prediction["entry"] for prediction in client.follow("s", wait=False))
    with run_worker(redis_url, keep_predictions="1ms"):
        wait_until(lambda: not redis_client.xlen("sl:{s}:predictions"))
    with run_worker(redis_url):
        client.predict("s", {}, id=3, timeout=60)
    with pytest.raises(NotFound, match=f"gap.*{first_entry}.*{last_entry}"):
        next(client.follow("s", after=first_entry))
    for after in (last_entry, "0"):
        assert [prediction["id"] for prediction in client.follow("s", after, wait=False)] == ["3"]
