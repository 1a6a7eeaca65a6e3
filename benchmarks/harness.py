"""Runs a real Redis and the product's processes on loopback."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from stream_learner import Client
from stream_learner.redis_store.keys import StreamKeys
from tests.support.programs import CLI_COMMAND
from tests.support.redis_servers import RedisServer

STREAM = "s"  # the name of the stream, where a benchmark has only one
MESSAGES_PER_ENTRY = 1000


class Harness(contextlib.ExitStack):
    def __init__(self, fsync: str = "everysec") -> None:
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        server = self.enter_context(
            RedisServer(self.directory, "--appendonly", "yes", "--appendfsync", fsync)
        )
        self.redis_url: str = server.url
        self.redis: Any = server.admin
        self.client = self.enter_context(Client(self.redis_url, max_backlog=10**9))

    @contextlib.contextmanager
    def run_worker(self) -> Iterator[int]:
        """Yield the worker's process id, once the worker is ready."""
        with self._run_command("worker", "--child") as (pid, _):
            yield pid

    def start_api(self) -> int:
        """Return the API's port."""
        _, first_line = self.enter_context(self._run_command("api", "--port", "0"))
        return int(first_line.rpartition(":")[2].partition("/")[0])

    def add_entries(
        self, key: str, lines: Sequence[bytes], lines_per_entry: int = MESSAGES_PER_ENTRY, field: str = "data"
    ) -> None:
        pipeline = self.redis.pipeline(transaction=False)
        for start in range(0, len(lines), lines_per_entry):
            pipeline.xadd(key, {field: b"\n".join(lines[start : start + lines_per_entry])})
        pipeline.execute()

    def reset_streams(self, spec: dict[str, Any], names: Sequence[str] = (STREAM,)) -> None:
        """Replace all streams with empty ones, and wait until a worker has loaded them."""
        for status in self.client.streams():
            self.client.delete(status["name"])
        for name in names:
            self.client.put_spec(name, spec)
        while not all(self.redis.hexists(StreamKeys(name).state, "snapshot") for name in names):
            time.sleep(0.01)

    def wait_until_drained(self, names: Sequence[str] = (STREAM,)) -> None:
        for keys in map(StreamKeys, names):
            while self.redis.xlen(keys.input):
                assert not self.redis.hget(keys.lease, "error")
                time.sleep(0.005)

    def wait_until_archived(self) -> None:
        """Call this before timing a baseline, so that it does not compete with the archiver."""
        while self.redis.xlen(StreamKeys(STREAM).outbox):
            time.sleep(0.01)

    def enable_archive(self) -> None:
        """Give a SQLite archive to the processes that start later."""
        url = f"sqlite:///{self.directory}/archive.sqlite3"
        self.enter_context(mock.patch.dict(os.environ, STREAM_LEARNER_ARCHIVE_URL=url))

    def time_sending(self, lines: Sequence[bytes]) -> float:
        """Return the seconds from sending the first of `lines` to committing the last."""
        start_time = time.perf_counter()
        self.add_entries(StreamKeys(STREAM).input, lines)
        self.wait_until_drained()
        return time.perf_counter() - start_time

    def time_backlog(
        self,
        spec: dict[str, Any],
        lines: Sequence[bytes],
        lines_per_entry: int = MESSAGES_PER_ENTRY,
        field: str = "data",
        names: Sequence[str] = (STREAM,),
    ) -> float:
        """Return the seconds that the running workers take to process `lines` on each of the new streams."""
        self.reset_streams(spec, names)
        pipeline = self.redis.pipeline()
        for name in names:
            self.add_entries(f"staged:{name}", lines, lines_per_entry, field)
            pipeline.rename(f"staged:{name}", StreamKeys(name).input)
        start_time = time.perf_counter()
        pipeline.execute()
        self.wait_until_drained(names)
        return time.perf_counter() - start_time

    def get_redis_bytes(self, *key_suffixes: str) -> int:
        keys = (f"sl:{{{STREAM}}}:{suffix}" for suffix in key_suffixes)
        return sum(self.redis.memory_usage(key, samples=0) or 0 for key in keys)

    @contextlib.contextmanager
    def _run_command(self, *arguments: str) -> Iterator[tuple[int, str]]:
        """Yield the command's process id and its first line of output."""
        settings = {"STREAM_LEARNER_REDIS_URL": self.redis_url, "STREAM_LEARNER_SIGNING_KEY": "key"}
        command, pipe = [*CLI_COMMAND, *arguments], subprocess.PIPE
        with subprocess.Popen(
            command, env=os.environ | settings, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        ) as process:
            try:
                assert process.stdout
                yield process.pid, process.stdout.readline().decode()
            finally:
                process.terminate()
