"""Runs the API, a worker, or both with their Redis."""

import contextlib
import functools
import gc
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from typing import Any

from pydantic import SecretStr

from stream_learner.errors import InvalidInput, StreamLearnerError, Unavailable
from stream_learner.redis_store.connection import IN_MEMORY_SCHEME, RedisConnection
from stream_learner.settings import ENV_PREFIX, Settings
from stream_learner_cli.service.archiver_process import start_archiver_process
from stream_learner_cli.service.data_dir import DataDirectory, add_local_archive, get_redis_url
from stream_learner_cli.service.hash_key import register_hash_key
from stream_learner_cli.service.private_redis import run_private_redis
from stream_learner_cli.service.subprocesses import SupervisedProcess, configure_logging, stop_process
lazy from stream_learner.archive.database import Archive
lazy from stream_learner_api.app import create_app, create_client
lazy from stream_learner_api.auth import check_auth_settings
lazy from stream_learner_api.server import create_server
lazy from stream_learner_workers.health import start_probe_server
lazy from stream_learner_workers.warm_up import warm_up
lazy from stream_learner_workers.worker import Worker

GC_THRESHOLD = 20_000  # more objects than concurrent requests hold, so that those are rarely scanned

logger = logging.getLogger(__name__)


def init_process(**overrides: Any) -> Settings:
    """Configure logging and signal handlers for a long-running process, and return its settings."""
    configure_logging()
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # the default would leave children running
            signal.signal(signal_number, lambda *_: sys.exit(0))
    settings = Settings.load(**overrides)
    if (settings.redis_url or "").startswith(IN_MEMORY_SCHEME):
        raise InvalidInput(f"a service needs a persistent Redis, got the URL scheme {IN_MEMORY_SCHEME}")
    if settings.archive_url:
        Archive(settings.archive_url).close()  # this parses the URL, and does not connect
    return settings


def run_service(settings: Settings) -> None:
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(bind_api_socket(settings))
        directory = DataDirectory(settings.data_dir)
        if not (redis_url := settings.redis_url):
            redis_url = stack.enter_context(run_private_redis(directory, maxmemory=settings.redis_maxmemory))
            logger.info("Redis stores its data in %s; its URL is in %s", directory.path, directory.url_file)
            directory.record_archive_url(settings.archive_url)
        archive_url = settings.archive_url or directory.create_archive_file()
        settings = settings.model_copy(update={"archive_url": archive_url})
        _check_redis(redis_url, settings)
        variables = {"REDIS_URL": redis_url, "ARCHIVE_URL": archive_url, "DATA_DIR": str(settings.data_dir)}
        environment = {ENV_PREFIX + name: value for name, value in variables.items()}
        stack.enter_context(SupervisedProcess("the worker", lambda: _start_worker_process(environment)))
        serve_http(listener, redis_url, settings)


def run_api(settings: Settings) -> None:
    with bind_api_socket(settings) as listener:
        _check_redis(redis_url := get_redis_url(settings), settings)
        serve_http(listener, redis_url, add_local_archive(settings, redis_url))


def run_worker(settings: Settings, *, is_child: bool) -> None:
    """If `is_child`, write a line to stdout when the worker is ready, and stop when stdin is closed."""
    _check_redis(redis_url := get_redis_url(settings), settings)
    directory, settings = DataDirectory(settings.data_dir), add_local_archive(settings, redis_url)
    if settings.signing_key is None and redis_url == directory.read_redis_url():
        settings = settings.model_copy(update={"signing_key": SecretStr(directory.load_signing_key())})
    worker = Worker(redis_url, settings)
    if settings.health_port is not None:
        start_probe_server(worker.health, _bind_socket(settings.host, settings.health_port, "--health-port"))
    with contextlib.ExitStack() as stack:
        if settings.archive_url:
            start_archiver = functools.partial(start_archiver_process, redis_url, settings.archive_url)
            stack.enter_context(SupervisedProcess("the archiver", start_archiver))
        warm_up()
        _run_until_stopped(worker, is_child=is_child)


def _run_until_stopped(worker: Worker, *, is_child: bool) -> None:
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: worker.stop())

    def stop_when_stdin_closes() -> None:
        os.read(0, 1)
        worker.stop()

    if is_child:
        threading.Thread(target=stop_when_stdin_closes, daemon=True).start()
        os.write(1, b"\n")
    worker.run()


def bind_api_socket(settings: Settings) -> socket.socket:
    """Call this before any slow startup step, so that a port conflict is reported at once."""
    check_auth_settings(settings)
    return _bind_socket(settings.host, settings.port, "--port")


def get_base_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve_http(listener: socket.socket, redis_url: str, settings: Settings) -> None:
    with create_client(redis_url, settings) as client:
        server = create_server(create_app(client, settings))
        listener.listen()
        print(f"Dashboard: {get_base_url(listener)}/dashboard", flush=True)
        gc.freeze()  # so that collections skip the imported modules
        gc.set_threshold(GC_THRESHOLD)
        server.run([listener])


def _bind_socket(host: str, port: int, flag: str) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        message = f"cannot listen on {host}:{port} ({error.strerror}): pass another {flag}"
        raise StreamLearnerError(message) from None
    return listener


def _check_redis(redis_url: str, settings: Settings) -> None:
    """Raise an error if the server is unsuitable. An unreachable server may start later, so only log that."""
    with contextlib.closing(RedisConnection(redis_url, timeout=2)) as connection:
        try:
            connection.check_server()
            register_hash_key(connection, redis_url, settings)
        except Unavailable as error:
            logger.warning("%s; waiting for Redis", error)


def _start_worker_process(environment: dict[str, str]) -> subprocess.Popen[bytes]:
    """Run the worker in a separate process, so that learning and HTTP each have a core."""
    logger.info("starting a worker; the first start after installation also compiles the learners")
    command, pipe = [sys.executable, "-P", "-m", "stream_learner_cli", "worker", "--child"], subprocess.PIPE
    process = subprocess.Popen(
        command, env=os.environ | environment, stdin=pipe, stdout=pipe, start_new_session=True
    )
    try:
        if not (process.stdout and process.stdout.readline()):
            raise StreamLearnerError("the worker exited during startup; see its error above")
    except BaseException:
        stop_process(process)
        raise
    return process
