"""Many streams on one worker."""

import resource
import threading

import pytest

from stream_learner import Client
from stream_learner.advisers.river_model import RiverModel
from stream_learner.redis_store.keys import StreamKeys
from stream_learner_workers import fair_queue, scheduler
from stream_learner_workers.wakeup_listener import WakeupListener
from tests.support.engine import EngineHarness
from tests.support.redis_servers import run_cluster
from tests.support.services import run_worker, run_worker_process
from tests.support.specs import ALWAYS_FALSE, ALWAYS_TRUE, LOGISTIC, POOL_LEARNERS, make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until, wait_until_drained

ENTRY_FIELDS = {"data": '{"id": "direct", "x": {}}'}


@pytest.fixture
def no_blocking_reads(monkeypatch, compiled_kernels):
    """Make every idle stream sleep."""
    monkeypatch.setattr(scheduler, "MAX_BLOCKING_READS", 0)


def test_many_busy_streams_all_finish(redis_server, compiled_kernels):
    names = [f"s{index}" for index in range(60)]
    with Client(redis_server.url, timeout=60) as client:
        for name in names:
            client.put_spec(name, make_spec(POOL_LEARNERS[-1:]))
            client.send(name, generate_delayed_labels(0, 300))
        with run_worker(redis_server.url):
            assert {wait_until_drained(client, name)["labelled"] for name in names} == {300}


def test_stream_count_can_exceed_open_file_limit(redis_server, compiled_kernels):
    names = [f"s{index}" for index in range(300)]
    with (
        Client(redis_server.url, timeout=60) as client,
        run_worker_process("--redis-url", redis_server.url) as process,
    ):
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (100, 100))
        for name in names:
            client.put_spec(name, make_spec([ALWAYS_TRUE]))
        for name in names:
            client.predict(name, {}, timeout=60)
        for name in names:
            redis_server.admin.xadd(StreamKeys(name).input, ENTRY_FIELDS)
        assert {wait_until_drained(client, name)["events"] for name in names} == {2}


def test_plain_xadd_wakes_sleeping_streams_on_cluster(tmp_path, no_blocking_reads):
    names = [f"s{index}" for index in range(12)]
    with run_cluster(tmp_path) as nodes, Client(nodes[0].url, timeout=60) as client, run_worker(nodes[0].url):
        for name in names:
            client.put_spec(name, make_spec([ALWAYS_TRUE]))
        with client._connection.use_client() as redis_client:
            for keys in map(StreamKeys, names):
                wait_until(lambda keys=keys: redis_client.hexists(keys.lease, "asleep"))
                redis_client.xadd(keys.input, ENTRY_FIELDS)
        assert {wait_until_drained(client, name)["events"] for name in names} == {1}


def test_client_wakes_sleeping_stream_without_polling(redis_url, client, no_blocking_reads, monkeypatch):
    monkeypatch.setattr(WakeupListener, "_poll_inputs", lambda _: None)
    with run_worker(redis_url):
        client.put_spec("s", make_spec([ALWAYS_TRUE]))
        for event_id in "abcdef":
            assert client.predict("s", {}, id=event_id, timeout=90)["id"] == event_id


def test_sleeping_stream_fires_its_timers(redis_url, client, no_blocking_reads):
    with run_worker(redis_url):
        client.put_spec("s", make_spec([ALWAYS_FALSE], label_window="100ms", unlabelled="negative"))
        client.send("s", {"x": {}})
        wait_until(lambda: client.metrics("s")["labelled"] == 1)


def test_input_that_cannot_be_buffered_is_read_again(redis_url, client, compiled_kernels, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_BUFFERED_BYTES", 0)
    monkeypatch.setattr(fair_queue, "TARGET_CONCURRENCY", 1)
    document, messages = make_spec([LOGISTIC, *POOL_LEARNERS]), generate_delayed_labels(0, 400)
    for name in "abc":
        client.put_spec(name, document)
        client.send(name, messages)
    with run_worker(redis_url):
        learner_metrics = [wait_until_drained(client, name)["learners"] for name in "abc"]
    assert learner_metrics == [EngineHarness(document).send(*messages).metrics["learners"]] * 3


def test_blocked_learners_do_not_block_other_streams(redis_url, client, compiled_kernels, monkeypatch):
    def block_then_process(self, batch, process_steps=RiverModel.process_steps):
        blocked_calls.release()
        unblocked.wait()
        return process_steps(self, batch)

    blocked_calls, unblocked = threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(RiverModel, "process_steps", block_then_process)
    with run_worker(redis_url):
        for name in "abc":
            client.put_spec(name, make_spec([LOGISTIC]))
            client.send(name, generate_delayed_labels(0, 200))
            assert blocked_calls.acquire(timeout=90)
        client.put_spec("fast", make_spec([ALWAYS_TRUE]))
        client.send("fast", generate_delayed_labels(0, 200))
        assert wait_until_drained(client, "fast")["labelled"] == 200
        unblocked.set()
        assert {wait_until_drained(client, name)["labelled"] for name in "abc"} == {200}
