import contextlib
import socket

import httpx2

from stream_learner import Client
from stream_learner_workers import health
from tests.support.redis_servers import RedisServer, find_free_port
from tests.support.services import run_worker_process
from tests.support.specs import LOGISTIC, POOL_LEARNERS, make_spec
from tests.support.waiting import wait_until


def test_worker_process_reports_health_and_creates_no_signing_key(tmp_path, compiled_kernels):
    def get_probe_status(probe):
        assert process.poll() is None
        with contextlib.suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/{probe}", timeout=60).status_code

    port, data_directory = find_free_port(), tmp_path / "data"
    with (
        RedisServer(tmp_path) as server,
        Client(server.url, timeout=60) as client,
        run_worker_process(
            "--redis-url", server.url, "--data-dir", data_directory, "--health-port", port
        ) as process,
    ):
        wait_until(lambda: get_probe_status("readyz") == 200)
        client.put_spec("plain", make_spec(POOL_LEARNERS[:1]))
        client.put_spec("river", make_spec([LOGISTIC]))
        assert client.predict("plain", {}, id=1, timeout=60)["id"] == "1"
        assert "SIGNING_KEY" in wait_until(lambda: client.status("river")["error"])
        server.kill()
        wait_until(lambda: get_probe_status("readyz") == 503)
        assert get_probe_status("healthz") == 200
    assert not data_directory.exists()


def test_stalled_worker_fails_both_probes(monkeypatch):
    def get_probe_statuses():
        return [httpx2.get(f"{url}/{probe}", timeout=60).status_code for probe in ("healthz", "readyz")]

    worker_health, listener = health.WorkerHealth("worker"), socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with health.start_probe_server(worker_health, listener) as server:
        assert get_probe_statuses() == [200, 503]
        worker_health.record_cycle(None)
        assert get_probe_statuses() == [200, 200]
        monkeypatch.setattr(health, "LIVENESS_TIMEOUT_SECONDS", 0)
        assert get_probe_statuses() == [503, 503]
        server.shutdown()
