"""Runs a worker or the API for the duration of a `with` block."""

import contextlib
import socket
import subprocess
import threading

from stream_learner.settings import Settings
from tests.support.programs import CLI_COMMAND
from tests.support.waiting import wait_until
lazy from stream_learner_api.app import create_app, create_client
lazy from stream_learner_api.server import create_server
lazy from stream_learner_workers.archiver import Archiver
lazy from stream_learner_workers.worker import Worker


@contextlib.contextmanager
def run_worker(redis_url, *, with_archiver=True, **settings):
    """With an `archive_url`, this also runs an archiver, unless `with_archiver` is false."""
    worker = Worker(redis_url, Settings(**{"signing_key": "test key"} | settings))
    has_archiver = with_archiver and settings.get("archive_url")
    with (
        run_archiver(redis_url, **settings) if has_archiver else contextlib.nullcontext(),
        _run_in_thread(worker),
    ):
        assert worker.ready.wait(60)
        yield worker


def run_archiver(redis_url, **settings):
    return _run_in_thread(Archiver(redis_url, Settings(**settings)))


@contextlib.contextmanager
def _run_in_thread(service):
    thread = threading.Thread(target=service.run, daemon=True)
    thread.start()
    try:
        yield service
    finally:
        service.stop()
        thread.join()


@contextlib.contextmanager
def run_worker_process(*arguments):
    with subprocess.Popen([*CLI_COMMAND, "worker", *map(str, arguments)]) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def run_api(redis_url, **settings):
    """Yield the API's base URL."""
    settings = Settings(**{"predict_timeout": 60} | settings)
    with socket.create_server(("127.0.0.1", 0)) as listener, create_client(redis_url, settings) as client:
        server = create_server(create_app(client, settings))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
