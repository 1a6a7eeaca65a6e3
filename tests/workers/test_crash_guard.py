"""A stream that kills its process is named in its status, and cannot keep the other streams down."""

import signal

import pytest

from stream_learner import Client
from stream_learner.redis_store.keys import WORKERS_KEY, StreamKeys
from stream_learner.redis_store.leases import MAX_WORKER_CRASHES
from stream_learner_workers.crash_guard import MAX_CRASHES
from tests.support.engine import EngineHarness
from tests.support.services import run_worker, run_worker_process
from tests.support.specs import LOGISTIC, POOL_LEARNERS, make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until, wait_until_drained

MESSAGES, HEALTHY_SPEC = generate_delayed_labels(0, 100), make_spec(POOL_LEARNERS[-1:])
CRASHING_MODULE = """
import os, resource
from river.linear_model import LogisticRegression

def crash_on_test_features(self, x, y):
    if "a" in x:  # a worker's warm-up has other features
        os.kill(os.getpid(), {signal_number})

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
LogisticRegression.learn_one = crash_on_test_features
"""


@pytest.fixture
def client(redis_server, compiled_kernels):
    with Client(redis_server.url, timeout=60) as client:
        yield client


@pytest.fixture
def install_crash(tmp_path, monkeypatch):
    """Return a function that makes LOGISTIC kill every process that starts later."""

    def install(signal_number):
        (tmp_path / "sitecustomize.py").write_text(CRASHING_MODULE.format(signal_number=int(signal_number)))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        monkeypatch.setenv("STREAM_LEARNER_SIGNING_KEY", "test key")

    return install


def create_stream(client, name, document):
    client.put_spec(name, document)
    client.send(name, MESSAGES)


def assert_all_messages_learnt(client, name):
    wait_until(lambda: client.status(name)["backlog"] == 0)
    expected = EngineHarness(HEALTHY_SPEC).send(*MESSAGES).metrics["learners"]
    assert wait_until_drained(client, name)["learners"] == expected


def test_crashing_stream_is_isolated_and_resumes_without_its_learner(client, redis_server, install_crash):
    install_crash(signal.SIGKILL)
    create_stream(client, "crashing", make_spec([*HEALTHY_SPEC["learners"], LOGISTIC]))
    create_stream(client, "healthy", HEALTHY_SPEC)
    for _ in range(MAX_WORKER_CRASHES):
        with run_worker_process("--redis-url", redis_server.url) as process:
            assert process.wait(180) == -signal.SIGKILL
        redis_server.admin.delete(WORKERS_KEY)
        for name in ("crashing", "healthy"):
            redis_server.admin.hset(StreamKeys(name).lease, "until", 0)

    with run_worker_process("--redis-url", redis_server.url) as process:
        error = wait_until(lambda: client.status("crashing")["error"], timeout=180)
        assert "in learner 'logistic': SIGKILL" in error
        assert_all_messages_learnt(client, "healthy")
        client.put_spec("crashing", HEALTHY_SPEC)
        assert_all_messages_learnt(client, "crashing")
        assert client.predict("crashing", {}, id="live", timeout=90)["id"] == "live"
        assert process.poll() is None


def test_stopped_stream_is_retried_in_isolation_after_worker_restart(
    client, redis_server, install_crash, monkeypatch
):
    install_crash(signal.SIGSEGV)
    create_stream(client, "s", make_spec([LOGISTIC, *HEALTHY_SPEC["learners"]]))
    redis_server.admin.hset(StreamKeys("s").lease, "crashes", MAX_WORKER_CRASHES)
    with run_worker(redis_server.url):
        assert "'logistic': Segmentation fault" in wait_until(lambda: client.status("s")["error"], 180)
    assert client.status("s")["owner"] is None
    assert "Segmentation fault" in client.status("s")["error"]

    monkeypatch.delenv("PYTHONPATH")
    with run_worker(redis_server.url):
        wait_until(lambda: client.status("s")["backlog"] == 0, 180)
        assert wait_until_drained(client, "s")["learners"]["logistic"]["labelled"] == 100
        wait_until(lambda: redis_server.admin.hget(StreamKeys("s").lease, "crashes") == b"0")


def test_stream_whose_isolated_process_also_killed_the_worker_stops(client, redis_server):
    create_stream(client, "s", HEALTHY_SPEC)
    redis_server.admin.hset(StreamKeys("s").lease, "crashes", MAX_CRASHES)
    with run_worker(redis_server.url):
        assert "running out of memory" in wait_until(lambda: client.status("s")["error"])
        assert client.status("s")["backlog"] == len(MESSAGES)


def test_stream_with_an_ordinary_error_is_not_counted_as_crashing(client, redis_server):
    create_stream(client, "s", HEALTHY_SPEC)
    redis_server.admin.hset(StreamKeys("s").state, "snapshot", "?")
    with run_worker(redis_server.url):
        assert "is corrupt" in wait_until(lambda: client.status("s")["error"])
        wait_until(lambda: redis_server.admin.hget(StreamKeys("s").lease, "crashes") == b"0")
