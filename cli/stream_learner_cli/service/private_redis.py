"""Runs a private Redis: on loopback, with a password, and with every write synced before its reply."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from stream_learner.errors import StoreError, Unavailable
from stream_learner.redis_store.aof_rewrites import AofRewriter
from stream_learner.redis_store.connection import RedisConnection
from stream_learner_cli.service.data_dir import DataDirectory
from stream_learner_cli.service.memory_limit import compute_maxmemory
from stream_learner_cli.service.redis_diagnosis import LOG_NAME, describe_startup_failure
from stream_learner_cli.service.subprocesses import STOP_TIMEOUT_SECONDS, SupervisedProcess, stop_process

AOF_POLL_SECONDS = 0.5
_CONFIG_TEMPLATE = """\
bind 127.0.0.1
port {port}
requirepass {password}
appendonly {durable}
appendfsync always
save ""
aof-use-rdb-preamble no
maxmemory {maxmemory}
maxmemory-policy noeviction
"""


def find_redis_program() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


@contextlib.contextmanager
def run_private_redis(
    directory: DataDirectory, *, durable: bool = True, maxmemory: str | None = None
) -> Iterator[str]:
    """Yield the server's URL, which is the same as in the previous run if that port is still free.

    Redis loads stored data that exceeds `maxmemory`, and then rejects new input.
    """
    if (program := find_redis_program()) is None:
        raise StoreError(
            "there is no redis-server or valkey-server on PATH: install one (`apt install redis-server`, "
            "`brew install redis` or `conda install valkey-server`), or pass --redis-url"
        )
    directory.create_directories()
    if (serve_lock := directory.acquire_lock("serve")) is None:
        raise StoreError(f"another `stream-learner serve` is using {directory.path}: pass another --data-dir")
    with serve_lock:
        _stop_orphaned_redis(directory)
        directory.check_free_space()
        previous_url = urlsplit(directory.read_redis_url())
        port, password = _find_free_port(previous_url.port or 0), previous_url.password
        if not password or port != previous_url.port:  # the port's new owner may have been sent the password
            password = secrets.token_hex(24)
        url = f"redis://default:{password}@127.0.0.1:{port}"  # redis-cli needs the user name
        config = _CONFIG_TEMPLATE.format(
            port=port,
            password=password,
            durable="yes" if durable else "no",
            maxmemory=maxmemory or compute_maxmemory(),
        )
        directory.write_private_file(directory.redis_directory / "redis.conf", config)
        directory.write_private_file(directory.url_file, url + "\n")
        directory.register_outage_diagnostic()
        with (
            SupervisedProcess("Redis", lambda: _start_redis(program, directory, url)),
            _rewrite_aof_on_request(url) if durable else contextlib.nullcontext(),
        ):
            yield url


@contextlib.contextmanager
def _rewrite_aof_on_request(url: str) -> Iterator[None]:
    def poll_until_stopped() -> None:
        while not stop_event.wait(AOF_POLL_SECONDS):
            with contextlib.suppress(StoreError):
                rewriter.poll_requests()

    with contextlib.closing(RedisConnection(url, timeout=5)) as connection:
        rewriter, stop_event = AofRewriter(connection), threading.Event()
        rewriter.poll_requests()  # so that requests are counted from the start
        thread = threading.Thread(target=poll_until_stopped, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()


def _stop_orphaned_redis(directory: DataDirectory) -> None:
    """If `serve` was killed, its Redis is still running and holds the lock."""
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    while directory.is_redis_running():
        if time.monotonic() > deadline:
            raise StoreError(
                f"a Redis from an earlier run is still using {directory.redis_directory}: stop it"
            )
        RedisConnection(directory.read_redis_url(), timeout=5).shut_down_server()
        time.sleep(0.1)


def _find_free_port(preferred_port: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", preferred_port)) as listener:
            return int(listener.getsockname()[1])
    except OSError:
        if not preferred_port:
            raise
        return _find_free_port(0)


def _start_redis(program: str, directory: DataDirectory, url: str) -> subprocess.Popen[bytes]:
    directory.check_free_space()
    if (lock_file := directory.acquire_lock("redis")) is None:
        raise StoreError(f"another Redis is using {directory.redis_directory}")
    log_path = directory.redis_directory / LOG_NAME
    with lock_file, log_path.open("w") as log_file:
        process = subprocess.Popen(
            [program, "./redis.conf"],
            cwd=directory.redis_directory,
            env=os.environ | {"LC_ALL": "C"},  # Redis 8 exits if the configured locale is not installed
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            pass_fds=[lock_file.fileno()],
            start_new_session=True,  # so that Ctrl-C does not stop Redis before the worker has finished
            umask=0o077,
        )
    try:
        with contextlib.closing(RedisConnection(url, timeout=5)) as connection:
            while process.poll() is None:
                with contextlib.suppress(Unavailable):
                    connection.ping()
                    return process
                time.sleep(0.02)
    except BaseException:
        stop_process(process)
        raise
    cause = describe_startup_failure(directory.redis_directory).rstrip(".")
    raise StoreError(f"{program} exited with status {process.returncode} at startup: {cause}. See {log_path}")
