"""The speed of the API and `feed`, compared with the worker alone and the readiness probe."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Callable

import msgspec
import uvloop

from benchmarks.harness import MESSAGES_PER_ENTRY, STREAM, Harness
from benchmarks.measurement import time_interleaved
from benchmarks.reporting import format_seconds, print_comparison, print_header, print_row
from benchmarks.workload import Workload
from tests.support.programs import run_cli

type Request = tuple[str, bytes]  # the method and path, and the body

REQUEST_COUNT = 500
_HEADERS = "Host: localhost\r\nContent-Type: application/json\r\n"


def make_predict_request(event: dict[str, object], stream: str = STREAM) -> Request:
    return f"POST /v1/streams/{stream}/predict", msgspec.json.encode(event)


def measure_latencies(port: int, requests: list[Request], client_count: int = 1) -> list[float]:
    async def run_clients() -> list[list[float]]:
        clients = (_send_requests(port, requests[index::client_count]) for index in range(client_count))
        return await asyncio.gather(*clients)

    return list(itertools.chain.from_iterable(uvloop.run(run_clients())))


async def _send_requests(port: int, requests: list[Request]) -> list[float]:
    """Use one keep-alive connection and no HTTP library, so that the latencies are the server's."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    latencies = []
    for route, body in requests:
        start_time = time.perf_counter()
        writer.write(f"{route} HTTP/1.1\r\n{_HEADERS}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        headers = await reader.readuntil(b"\r\n\r\n")
        response_body = await reader.readexactly(int(headers.split(b"content-length: ")[1].split()[0]))
        latencies.append(time.perf_counter() - start_time)
        assert headers.startswith(b"HTTP/1.1 20"), response_body
    writer.close()
    return latencies


class ServiceHarness(Harness):
    """A harness with a worker, an API, and a stream with the workload's spec."""

    def __init__(self, workload: Workload, fsync: str = "everysec", *, has_archive: bool = False) -> None:
        super().__init__(fsync)
        if has_archive:
            self.enable_archive()
        self.workload, self._event_ids = workload, itertools.count()
        self.enter_context(self.run_worker())
        self.port = self.start_api()
        self.reset_streams(workload.spec)

    def measure_predictions(self, request_count: int = REQUEST_COUNT, client_count: int = 1) -> list[float]:
        events = ({"id": next(self._event_ids), "x": x} for x, _ in self.workload.examples[:request_count])
        return measure_latencies(self.port, list(map(make_predict_request, events)), client_count)

    def compare_with_probe(self, name: str, measure: Callable[[], list[float]]) -> None:
        seconds = time_interleaved(
            lambda: statistics.median(measure()),
            lambda: statistics.median(measure_latencies(self.port, [("GET /readyz", b"")] * REQUEST_COUNT)),
        )
        print_comparison(name, "`GET /readyz`", *seconds)

    def time_http_ingest(self) -> float:
        blocks = itertools.batched(self.workload.json_lines, MESSAGES_PER_ENTRY, strict=False)
        requests = [(f"POST /v1/streams/{STREAM}/events", b"\n".join(block)) for block in blocks]
        return self._time_until_committed(lambda: measure_latencies(self.port, requests))

    def time_feed(self) -> float:
        if not (path := self.directory / "payments.csv").exists():
            self.workload.write_csv(path)
        flags = ["--stream", STREAM, "--label", "Class", "--delay", self.workload.label_delay]
        return self._time_until_committed(
            lambda: run_cli("feed", path, *flags, "--redis-url", self.redis_url)
        )

    def _time_until_committed(self, send_workload: Callable[[], object]) -> float:
        self.reset_streams(self.workload.spec)
        start_time = time.perf_counter()
        send_workload()
        self.wait_until_drained()
        elapsed_seconds = time.perf_counter() - start_time
        assert self.client.metrics(STREAM)["labelled"] == self.workload.event_count
        return elapsed_seconds / self.workload.event_count


def benchmark_api(workload: Workload) -> None:
    with ServiceHarness(workload) as harness:
        ingest_seconds, feed_seconds, json_seconds, binary_seconds = time_interleaved(
            harness.time_http_ingest,
            harness.time_feed,
            lambda: harness.time_backlog(workload.spec, workload.json_lines) / workload.event_count,
            lambda: (
                harness.time_backlog(workload.spec, workload.binary_entries, 1, "columns")
                / workload.event_count
            ),
            round_count=3,
        )
        print_comparison(
            "HTTP ingest in blocks, to the last commit", "worker alone", ingest_seconds, json_seconds
        )
        print_comparison(
            "`feed`, to the last commit", "worker alone, binary columns", feed_seconds, binary_seconds
        )
        harness.compare_with_probe("`POST /predict`, median", harness.measure_predictions)


def benchmark_predict_variants(workload: Workload) -> None:
    def print_latencies(name: str, latencies: list[float]) -> None:
        percentile_99 = statistics.quantiles(latencies, n=100)[-1]
        print_row(name, format_seconds(statistics.median(latencies)), format_seconds(percentile_99))

    print_header("`POST /predict`", "Median", "99th percentile")
    with ServiceHarness(workload) as harness:
        print_latencies("64 clients", harness.measure_predictions(6400, client_count=64))
        harness.reset_streams(workload.make_fine_grid_spec({"kind": "weighted_majority", "conjunctions": 2}))
        harness.client.send(STREAM, [{"x": x, "y": y} for x, y in workload.examples[:5000]])
        harness.wait_until_drained()
        (learner,) = harness.client.metrics(STREAM)["learners"].values()
        print_latencies(f"{learner['experts']:,} experts", harness.measure_predictions())
    with ServiceHarness(workload, fsync="always") as harness:
        print_latencies("`appendfsync always`", harness.measure_predictions())
