"""The speed of the worker, compared with the hand-written consumer."""

import time
from collections.abc import Callable, Sequence

from benchmarks.baseline_consumer import consume_messages
from benchmarks.estimators import count_replay_mistakes
from benchmarks.harness import STREAM, Harness
from benchmarks.measurement import time_interleaved
from benchmarks.reporting import print_comparison
from benchmarks.workload import Workload

BASELINE_NAME = "hand-written consumer"


def time_baseline(
    harness: Harness, lines: Sequence[bytes], consume: Callable[[str, str, int], None] = consume_messages
) -> float:
    """Return the seconds that `consume` takes to process a backlog of `lines`, one in each entry."""
    harness.wait_until_archived()
    harness.redis.delete("in", "predictions")
    harness.add_entries("in", lines, lines_per_entry=1)
    start_time = time.perf_counter()
    consume(harness.redis_url, "in", len(lines))
    return time.perf_counter() - start_time


def benchmark_worker(workload: Workload) -> None:
    expected_mistakes = count_replay_mistakes(workload, workload.label_delay)

    def time_worker(lines: Sequence[bytes], lines_per_entry: int, field: str) -> float:
        elapsed_seconds = harness.time_backlog(workload.spec, lines, lines_per_entry, field)
        metrics = harness.client.metrics(STREAM)
        assert metrics["labelled"] == workload.event_count
        assert metrics["served"]["mistakes"] == expected_mistakes
        return elapsed_seconds / workload.event_count

    timers = {
        "worker, one message per entry": lambda: time_worker(workload.json_lines, 1, "data"),
        "worker, 1,000 messages per entry": lambda: time_worker(workload.json_lines, 1000, "data"),
        "worker, binary columns": lambda: time_worker(workload.binary_entries, 1, "columns"),
    }
    with Harness() as harness, harness.run_worker():
        *worker_seconds, baseline_seconds = time_interleaved(
            *timers.values(), lambda: time_baseline(harness, workload.json_lines) / workload.event_count
        )
    for name, measured_seconds in zip(timers, worker_seconds, strict=True):
        print_comparison(name, BASELINE_NAME, measured_seconds, baseline_seconds)
