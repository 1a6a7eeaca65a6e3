"""`serve`, `worker` and `demo`, as processes."""

import contextlib
import os
import stat
import subprocess
import sys

import httpx2
import pytest

from stream_learner import Client
from tests.support.engine import EngineHarness
from tests.support.programs import CLI_COMMAND, require_program, run_cli
from tests.support.redis_servers import RedisServer
from tests.support.services import run_worker_process
from tests.support.specs import ALL_LEARNERS, ALWAYS_FALSE, LOGISTIC, make_spec
from tests.support.traffic import generate_delayed_labels
from tests.support.waiting import wait_until, wait_until_drained


@contextlib.contextmanager
def run_http_command(*arguments, **environment):
    """Run a command on a free port, and yield an HTTP client for that port."""
    command = [*CLI_COMMAND, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Dashboard: "))
            with httpx2.Client(base_url=line.split()[1].removesuffix("/dashboard"), timeout=60) as http:
                yield http
        finally:
            process.terminate()


def get_metrics(http, stream="s"):
    return http.get(f"/v1/streams/{stream}/metrics").json()


def test_serve_persists_data_and_publishes_redis_url(tmp_path, compiled_kernels):
    require_program("redis-server")
    messages, data_directory = generate_delayed_labels(0, 100), tmp_path / "data"
    for batch in (messages[:100], messages[100:]):
        with run_http_command("serve", "--data-dir", data_directory) as http:
            http.put("/v1/streams/s", json=make_spec(ALL_LEARNERS))
            http.post("/v1/streams/s/events", json=batch)
            wait_until(lambda: get_metrics(http)["backlog"] == 0)
            metrics = get_metrics(http)
            assert "Working" in run_cli("status", "--data-dir", data_directory)
    assert metrics["labelled"] == 100
    assert stat.S_IMODE(data_directory.stat().st_mode) == 0o700

    with run_http_command("serve", "--data-dir", data_directory):
        redis_url = (data_directory / "redis-url").read_text().strip()
        assert (
            subprocess.check_output(["redis-cli", "--no-auth-warning", "-u", redis_url, "ping"]) == b"PONG\n"
        )
        environment = os.environ | {"STREAM_LEARNER_REDIS_URL": redis_url}
        for example in ("examples/client.py", "examples/pipeline.py"):
            assert "bound" in subprocess.check_output([sys.executable, example], env=environment, text=True)


def find_files_containing(directory, text):
    with contextlib.suppress(FileNotFoundError):  # Redis has replaced a file
        return [
            path for path in directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()
        ]
    return [directory]


def test_serve_archives_events_and_leaves_no_trace_of_deleted_stream(tmp_path, compiled_kernels):
    require_program("redis-server")
    with run_http_command("serve", "--data-dir", tmp_path) as http:
        http.put("/v1/streams/s", json=make_spec([ALWAYS_FALSE]))
        http.post("/v1/streams/s/events", json=[{"id": 1, "x": {"email": "private@example.com"}}])
        wait_until(lambda: http.get("/v1/streams/s/events").json().get("events"))
        assert stat.S_IMODE((tmp_path / "archive.sqlite3").stat().st_mode) == 0o600
        assert '"events": 1' in run_cli("replay", "--stream", "s", "--json", "--data-dir", tmp_path)
        assert find_files_containing(tmp_path, "private@example.com")
        http.delete("/v1/streams/s")
        wait_until(lambda: not find_files_containing(tmp_path, "private@example.com"))


@pytest.mark.parametrize(
    "url",
    [
        "mysql://user:secret@127.0.0.1/a",
        "postgresql://user:secret@127.0.0.1:port/a",
        "postgresql://user:a@secret@127.0.0.1/a",
    ],
)
def test_invalid_archive_url_is_rejected_without_its_password(url):
    result = subprocess.run(
        [*CLI_COMMAND, "worker", "--archive-url", url], capture_output=True, text=True, check=False
    )
    assert result.returncode == 2 and "ARCHIVE_URL" in result.stderr and "secret" not in result.stderr


def test_stream_signed_by_serve_opens_on_another_redis_only_with_copied_key(
    tmp_path, compiled_kernels, monkeypatch
):
    require_program("redis-server")
    messages, data_directory = generate_delayed_labels(0, 100), tmp_path / "data"
    with run_http_command("serve", "--data-dir", data_directory) as http:
        http.put("/v1/streams/s", json=make_spec([LOGISTIC]))
        http.post("/v1/streams/s/events", json=messages[:100])
        wait_until(lambda: get_metrics(http)["backlog"] == 0)

    with (
        RedisServer(data_directory / "redis", "--appendonly", "yes") as server,
        Client(server.url, timeout=60) as client,
    ):
        worker_flags = ["--redis-url", server.url, "--data-dir", data_directory]
        client.send("s", messages[100:])
        with run_worker_process(*worker_flags):
            assert "STREAM_LEARNER_SIGNING_KEY" in wait_until(lambda: client.status("s")["error"])

        monkeypatch.setenv("STREAM_LEARNER_SIGNING_KEY", (data_directory / "signing-key").read_text())
        with run_worker_process(*worker_flags):
            wait_until(lambda: client.status("s")["backlog"] == 0)
            learner_metrics = wait_until_drained(client, "s")["learners"]
    assert learner_metrics == EngineHarness(make_spec([LOGISTIC])).send(*messages).metrics["learners"]


def test_serve_fails_without_redis_server_program(tmp_path):
    command = [*CLI_COMMAND, "serve", "--port", "0", "--data-dir", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": ""})
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "redis-server" in result.stderr


@pytest.mark.parametrize("environment", [{}, {"PATH": ""}], ids=["default PATH", "no redis-server"])
def test_demo_learns_within_bound(environment, compiled_kernels):
    with run_http_command("demo", **environment) as http:
        for stream in ("cards", "noise-free"):
            wait_until(lambda stream=stream: get_metrics(http, stream)["labelled"])
            served = get_metrics(http, stream)["served"]
            assert served["mistakes"] <= served["bound"]
        assert "simulated" in http.get("/dashboard/panels/overview").json()["panels"]["notice"]
