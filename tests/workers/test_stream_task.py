"""A stream that fails reports the error, loses nothing, and does not affect other streams."""

import gc
import logging
import weakref

import httpx2

from stream_learner.advisers.river_model import RiverModel
from stream_learner.errors import Unavailable
from stream_learner.pipeline.timer_transitions import TIMER_BURST
from stream_learner.pipeline.watermark import CONFIRMING_MESSAGES
from stream_learner.redis_store.stream_store import RedisStreamStore
from stream_learner_workers import crash_guard, stream_task
from stream_learner_workers.scheduler import Sleep
from tests.support.engine import EngineHarness
from tests.support.services import run_worker
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, LOGISTIC, POOL_LEARNERS, make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until, wait_until_drained


def test_unreadable_stream_reports_error_and_is_unchanged(redis_url, client, redis_client, compiled_kernels):
    for name in ("corrupt", "healthy", "newer"):
        client.put_spec(name, make_spec())
        client.send(name, generate_delayed_labels(0, 5))
    redis_client.hset("sl:{corrupt}:state", "snapshot", "?")
    redis_client.hset("sl:{newer}:state", "format", 99)
    expected_state = redis_client.hgetall("sl:{newer}:state")
    with run_worker(redis_url):
        assert wait_until_drained(client, "healthy")["labelled"] == 5
        assert "is corrupt" in wait_until(lambda: client.status("corrupt")["error"])
        assert b"upgrade" in wait_until(lambda: redis_client.hget("sl:{newer}:lease", "error"))
        assert "upgrade" in client.streams()[2]["error"]
    assert redis_client.hgetall("sl:{newer}:state") == expected_state
    assert redis_client.xlen("sl:{newer}:in") == 1


def test_repeated_commit_failure_is_reported_until_success(service, client, monkeypatch, caplog):
    def raise_unavailable(*_):
        raise Unavailable("Redis is unavailable: Connection closed by server.")

    client.put_spec("s", make_spec([ALWAYS_TRUE]))
    client.predict("s", {}, timeout=60)
    with monkeypatch.context() as patch:
        patch.setattr(RedisStreamStore, "_send_commit", raise_unavailable)
        client.send("s", {"x": {}})
        assert "Connection closed" in wait_until(lambda: client.status("s")["error"])
        assert 'stream_learner_stopped{stream="s"} 1.0' in httpx2.get(f"{service}/metrics", timeout=60).text
        wait_until(lambda: "stream s has stopped" in caplog.text)
    wait_until(lambda: not client.status("s")["error"])
    assert wait_until_drained(client, "s")["events"] == 2


def test_stream_with_lost_signing_key_resumes_after_new_spec(redis_url, client, compiled_kernels):
    messages = generate_delayed_labels(0, 100)
    client.put_spec("s", make_spec([*POOL_LEARNERS, LOGISTIC]))
    with run_worker(redis_url, signing_key="lost"):
        client.send("s", messages[:100])
        assert wait_until_drained(client, "s")["pending"]
    client.send("s", messages[100:])
    with run_worker(redis_url):
        assert "send a spec" in wait_until(lambda: client.status("s")["error"])
        client.put_spec("s", make_spec())
        wait_until(lambda: not client.status("s")["error"])
        expected = EngineHarness(make_spec()).send(*messages).metrics["learners"]
        assert wait_until_drained(client, "s")["learners"] == expected


def test_quarantined_learner_is_reported(service, client, monkeypatch, caplog):
    monkeypatch.setattr(RiverModel, "process_steps", lambda *_: 1 / 0)
    client.put_spec("s", make_spec([LOGISTIC, ALWAYS_FALSE]))
    assert client.predict("s", {}, timeout=60)["prediction"] is False
    assert "ZeroDivisionError" in client.metrics("s")["learners"]["logistic"]["set_aside"]
    gauge = 'stream_learner_learner_set_aside{learner="logistic",stream="s"} 1.0'
    assert gauge in httpx2.get(f"{service}/metrics", timeout=60).text
    wait_until(
        lambda: (stream_task.__name__, logging.ERROR) in [record[:2] for record in caplog.record_tuples]
    )


def test_overdue_timers_are_drained_without_idle_waits(redis_url, client, compiled_kernels, monkeypatch):
    def sleep_for_an_hour(_):
        yield Sleep(3600, wake_on_input=False)

    event_count, document = 4 * TIMER_BURST, make_spec([ALWAYS_TRUE], unlabelled="negative", settle="1d")
    client.put_spec("s", document | {"enforced": False})
    client.send("s", [{"id": index, "t": 0, "x": {}} for index in range(event_count)])
    # These confirm the jump, but fire only a part of the timers.
    client.send(
        "s", [{"id": f"late{index}", "t": 2 * 86400, "x": {}} for index in range(CONFIRMING_MESSAGES)]
    )
    monkeypatch.setattr(stream_task.StreamTask, "_wait_for_input", sleep_for_an_hour)
    monkeypatch.setattr(crash_guard, "PROBATION_SECONDS", 3600)  # the backlog is then read without waiting
    with run_worker(redis_url):
        wait_until(lambda: client.metrics("s")["labelled"] == event_count)


def test_engine_is_freed_after_stream_is_released(client, worker):
    def is_engine_freed():
        gc.collect()
        return engine_reference() is None

    client.put_spec("s", make_spec([ALWAYS_TRUE]))
    client.predict("s", {}, timeout=60)
    engine_reference = weakref.ref(worker._tasks["s"]._engine)
    client.delete("s")
    wait_until(is_engine_freed)
