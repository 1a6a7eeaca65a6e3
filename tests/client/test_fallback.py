"""A fallback is returned in each kind of outage, and is then counted and recorded as the event's action."""

import asyncio
import contextlib
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from stream_learner import AsyncClient, Client
from stream_learner.errors import Backlogged, InvalidInput, NotFound, StateError
from stream_learner.redis_store import fallback_recorder
from stream_learner.redis_store.connection import RedisConnection
from stream_learner.redis_store.leases import WorkerRegistry
from tests.support.redis_servers import RedisServer
from tests.support.services import run_api, run_worker
from tests.support.specs import ALWAYS_TRUE, make_spec
from tests.support.waiting import wait_until, wait_until_drained

SPEC = make_spec([ALWAYS_TRUE])
TIMEOUT = 0.5  # long enough to store the event


@pytest.fixture(params=["sync", "async", "http"])
def connect(request):
    """A function of a Redis URL, which returns a function that requests a prediction from stream `s`."""

    def open_interface(url, **options):
        if request.param == "http":
            base_url = cleanup.enter_context(run_api(url, **options))
            return lambda event_id, **params: httpx2.post(
                f"{base_url}/v1/streams/s/predict", json={"id": event_id, "x": {}}, params=params, timeout=60
            ).json()
        if request.param == "sync":
            client = cleanup.enter_context(Client(url, **options))
            return lambda event_id, **params: client.predict("s", {}, event_id, **params)
        client = AsyncClient(url, **options)
        cleanup.callback(lambda: asyncio.run(client.close()))
        return lambda event_id, **params: asyncio.run(client.predict("s", {}, event_id, **params))

    with contextlib.ExitStack() as cleanup:
        yield open_interface


def stop_stream(url, cause):
    (lease,) = WorkerRegistry(RedisConnection(url, 30), "worker", 600_000).claim_leases(["s"])
    lease.report_error(cause)


def test_fallback_is_recorded_even_if_the_backlog_is_then_full(redis_server, connect, compiled_kernels):
    predict = connect(redis_server.url, max_backlog=1)
    with Client(redis_server.url) as client:
        client.put_spec("s", SPEC)
        assert predict("stored", timeout=TIMEOUT, fallback="allow") == {
            **{"id": "stored", "decision": "allow", "prediction": False, "fallback": True},
            **{"score": None, "risk": None, "learners": {}},
            "fallback_reason": "no prediction arrived within 0.5 s",
        }
        prediction = predict("refused", timeout=60, fallback="block")
        assert (prediction["decision"], prediction["prediction"]) == ("block", True)
        assert "the limit is 1" in prediction["fallback_reason"]
        wait_until(lambda: client.status("s")["fallbacks"] == 2 and client.metrics("s")["backlog"] == 2)
        with run_worker(redis_server.url):
            metrics = wait_until_drained(client, "s")
            assert "fallback" not in predict("normal", timeout=60, fallback="allow")
        assert [metrics[name] for name in ("events", "duplicates", "early_labels", "rejected")] == [
            1,
            0,
            0,
            0,
        ]
        assert client.event("s", "stored")["action"] == "allowed"


@pytest.mark.parametrize("outage", ["frozen", "stopped"])
def test_fallback_is_counted_after_redis_returns(outage, tmp_path, connect, compiled_kernels):
    server = RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always")
    with server, Client(server.url) as client:
        client.put_spec("s", SPEC)
        predict = connect(server.url)
        with run_worker(server.url):
            predict("before", timeout=60)
        if outage == "frozen":
            server.process.send_signal(signal.SIGSTOP)
            assert predict("during", timeout=TIMEOUT, fallback="block")["fallback"]
            server.process.send_signal(signal.SIGCONT)
            wait_until(lambda: client.metrics("s")["backlog"] == 2)
        else:
            server.kill()
            assert "unavailable" in predict("during", timeout=60, fallback="block")["fallback_reason"]
            server.start()
        wait_until(lambda: client.status("s")["fallbacks"] == 1)
        with run_worker(server.url):
            if wait_until_drained(client, "s")["events"] == 2 or outage == "frozen":
                assert client.event("s", "during")["action"] == "blocked"


def test_unconfirmed_event_is_sent_again_with_its_action(tmp_path, compiled_kernels):
    with RedisServer(tmp_path) as server, Client(server.url, timeout=0.5) as client:
        client.put_spec("s", SPEC)
        with run_worker(server.url):
            client.predict("s", {}, timeout=60)
        server.process.send_signal(signal.SIGSTOP)
        assert "unavailable" in client.predict("s", {}, "t1", 60, fallback="allow")["fallback_reason"]
        assert client.get_fallback_count() == 1
        server.process.send_signal(signal.SIGCONT)
        with Client(server.url) as observer, run_worker(server.url):
            wait_until(lambda: observer.metrics("s")["events"] == 2)
            wait_until(lambda: observer.event("s", "t1").get("action") == "allowed")
            assert observer.status("s")["fallbacks"] == 1


def test_program_that_exits_at_once_records_its_fallback(redis_server):
    with Client(redis_server.url) as client:
        client.put_spec("s", SPEC)
        program = f"from stream_learner import Client; Client({redis_server.url!r})"
        subprocess.run([sys.executable, "-c", f"{program}.predict('s', {{}}, fallback='allow')"], check=True)
        status = client.status("s")
        assert (status["fallbacks"], status["backlog"]) == (1, 2)


def test_actions_beyond_the_buffer_limit_are_reported(client, monkeypatch, caplog):
    monkeypatch.setattr(fallback_recorder, "MAX_BUFFERED_BYTES", 1)
    client.put_spec("s", SPEC)
    client.predict("s", {}, timeout=TIMEOUT, fallback="allow")
    wait_until(lambda: "actions of 1 fallbacks were not recorded" in caplog.text)
    assert client.status("s")["fallbacks"] == 1


def test_fallback_does_not_hide_caller_errors(client):
    with pytest.raises(NotFound):
        client.predict("missing", {}, timeout=60, fallback="allow")
    for options in ({"fallback": "yes"}, {"timeout": -1}, {"timeout": float("nan")}, {"t": "soon"}):
        with pytest.raises(InvalidInput, match=f"`{min(options)}`"):
            client.predict("s", {}, **{"fallback": "allow"} | options)
    assert client.get_fallback_count() == 0


@pytest.mark.parametrize("query", ["fallback=yes", "timeout=-1", "timeout=nan", "timeout=inf"])
def test_api_rejects_invalid_parameters(query):
    with run_api("memory://parameters") as base_url:
        response = httpx2.post(f"{base_url}/v1/streams/s/predict?{query}", json={"id": 1, "x": {}})
    assert response.status_code == 422 and query.partition("=")[0] in response.text


def test_prometheus_counts_fallbacks_during_and_after_outage(tmp_path):
    server = RedisServer(tmp_path, "--appendonly", "yes", "--appendfsync", "always")
    with server, run_api(server.url) as base_url:
        httpx2.put(f"{base_url}/v1/streams/s", json=SPEC, timeout=60)
        server.kill()
        httpx2.post(f"{base_url}/v1/streams/s/predict?fallback=allow", json={"id": 1, "x": {}})
        assert "stream_learner_api_fallbacks_total 1.0" in httpx2.get(f"{base_url}/metrics/api").text
        server.start()
        wait_until(lambda: 'fallbacks_total{stream="s"} 1.0' in httpx2.get(f"{base_url}/metrics").text)


def test_stopped_stream_reports_its_cause(redis_url):
    with Client(redis_url, max_backlog=3) as client, ThreadPoolExecutor(1) as executor:
        client.put_spec("s", SPEC)
        waiting_call = executor.submit(client.predict, "s", {}, timeout=60)
        wait_until(lambda: client.metrics("s")["backlog"])
        stop_stream(redis_url, "the model failed")
        with pytest.raises(StateError, match="has stopped: the model failed"):
            waiting_call.result()
        with pytest.raises(StateError, match="has stopped: the model failed"):
            client.predict("s", {}, timeout=0)
        assert "the model failed" in client.predict("s", {}, timeout=60, fallback="allow")["fallback_reason"]
        with pytest.raises(Backlogged, match="the model failed"):
            client.send("s", {"x": {}})
