"""How far past its timeout a fallback is returned, in each kind of outage."""

import asyncio
import contextlib
import itertools
import os
import signal
import statistics
import time
from collections.abc import Iterator

from benchmarks.harness import STREAM, Harness
from benchmarks.http_api import measure_latencies
from benchmarks.reporting import print_header, print_row
from stream_learner import AsyncClient, Client
from stream_learner.client.base import DEFAULT_MAX_BACKLOG
from stream_learner.redis_store.keys import StreamKeys

TIMEOUT_SECONDS = 0.1
REQUEST_COUNT = 60  # more than the threads that can wait for a frozen Redis
SPEC = {"unlabelled": "drop", "learners": [{"name": "vote", "kind": "weighted_majority", "rules": ["a > 0"]}]}
_event_ids = itertools.count()


@contextlib.contextmanager
def freeze_process(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


async def measure_async_client(client: AsyncClient) -> list[float]:
    latencies = []
    for _ in range(REQUEST_COUNT):
        start_time = time.perf_counter()
        prediction = await client.predict(STREAM, {"a": 1}, timeout=TIMEOUT_SECONDS, fallback="allow")
        latencies.append(time.perf_counter() - start_time)
        assert prediction["fallback"]
    return latencies


def measure_client(client: Client) -> list[float]:
    latencies = []
    for _ in range(REQUEST_COUNT):
        start_time = time.perf_counter()
        prediction = client.predict(STREAM, {"a": 1}, timeout=TIMEOUT_SECONDS, fallback="allow")
        latencies.append(time.perf_counter() - start_time)
        assert prediction["fallback"]
    return latencies


def measure_api(port: int) -> list[float]:
    route = f"POST /v1/streams/{STREAM}/predict?timeout={TIMEOUT_SECONDS}&fallback=allow"
    bodies = [b'{"id": %d, "x": {"a": 1}}' % next(_event_ids) for _ in range(REQUEST_COUNT)]
    return measure_latencies(port, [(route, body) for body in bodies])


def benchmark_fallback() -> None:
    def print_latencies(outage: str) -> None:
        results = measure_api(port), measure_client(client), asyncio.run(measure_async_client(async_client))
        print_row(
            outage, *(f"{1000 * statistics.median(row):.0f} / {1000 * max(row):.0f}" for row in results)
        )

    print_header(f"Outage: median / maximum ms, timeout {TIMEOUT_SECONDS} s", "HTTP", "Client", "AsyncClient")
    with Harness() as harness, harness.run_worker() as worker_pid, Client(harness.redis_url) as client:
        port, async_client = harness.start_api(), AsyncClient(harness.redis_url)
        harness.reset_streams(SPEC)
        redis_pid, state_key = harness.redis.info()["process_id"], StreamKeys(STREAM).state
        with freeze_process(worker_pid):
            print_latencies("worker frozen")
            harness.redis.hincrby(state_key, "extra", DEFAULT_MAX_BACKLOG)  # counted as waiting messages
            print_latencies("backlog full")
            harness.redis.hincrby(state_key, "extra", -DEFAULT_MAX_BACKLOG)
        with freeze_process(redis_pid):
            print_latencies("Redis frozen")
        os.kill(redis_pid, signal.SIGKILL)
        print_latencies("Redis stopped")
        asyncio.run(async_client.close())
