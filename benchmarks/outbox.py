"""What archiving costs the worker's throughput and `/predict`.

python -m benchmarks.outbox [--events N] [--rounds N]
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.http_api import ServiceHarness
from benchmarks.reporting import format_seconds, print_header, print_row
from benchmarks.workload import Workload

PREDICT_SECONDS = 3  # of one round, so that it spans several cycles of the archiver


@contextlib.contextmanager
def run_service(workload: Workload, has_archive: bool) -> Iterator[ServiceHarness]:
    with tempfile.TemporaryDirectory() as directory:
        url = f"sqlite:///{directory}/archive.sqlite3" if has_archive else ""
        with (
            mock.patch.dict(os.environ, STREAM_LEARNER_ARCHIVE_URL=url),
            ServiceHarness(workload, "always") as harness,
        ):
            yield harness


def time_backlog(harness: ServiceHarness, spec: dict[str, Any]) -> list[float]:
    """Return the seconds for each event until it is predicted, and until it is archived too."""
    seconds = harness.time_backlog(spec, harness.workload.json_lines)
    start_time = time.perf_counter()
    harness.wait_until_archived()
    total_seconds = seconds + time.perf_counter() - start_time
    return [value / harness.workload.event_count for value in (seconds, total_seconds)]


def time_predictions(harness: ServiceHarness) -> list[float]:
    """Return the median and the 99th percentile."""
    latencies, deadline = [], time.monotonic() + PREDICT_SECONDS
    while time.monotonic() < deadline:
        latencies += harness.measure_predictions(100)
    harness.wait_until_archived()
    return [statistics.median(latencies), statistics.quantiles(latencies, n=100)[-1]]


def benchmark_outbox(event_count: int = 200_000, round_count: int = 5) -> None:
    workload = Workload(event_count)
    default_spec = workload.infer_default_spec()
    measures = {
        ("worker, one pool, per event", "until archived"): lambda harness: time_backlog(
            harness, workload.spec
        ),
        ("worker, default spec, per event", "until archived"): lambda harness: time_backlog(
            harness, default_spec
        ),
        ("`POST /predict`, default spec, median", "99th percentile"): time_predictions,
    }
    print_header("Measurement", "No archive", "SQLite archive", "Ratio")
    with run_service(workload, False) as plain, run_service(workload, True) as archived:
        for names, measure in measures.items():
            rounds = [[measure(plain), measure(archived)] for _ in range(round_count)]
            for name, (baseline, measured) in zip(names, np.median(rounds, axis=0).T, strict=True):
                print_row(
                    name, format_seconds(baseline), format_seconds(measured), f"{measured / baseline:.2f}"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    benchmark_outbox(arguments.events, arguments.rounds)
