"""Memory, idle CPU usage and takeover time, as a stream grows. Needs Linux."""

import os
import time
from unittest import mock

from benchmarks.harness import STREAM, Harness
from benchmarks.measurement import measure_cpu_usage, read_memory_bytes
from benchmarks.reporting import format_megabytes, format_seconds, print_header, print_row
from benchmarks.workload import Workload, prefix_ids
from stream_learner.state.store import Table

BLOCK_SIZE = 100_000  # events
SOAK_EVENTS_PER_SECOND = 20_000
SOAK_RETENTION = {"STREAM_LEARNER_KEEP_PREDICTIONS": "2s", "STREAM_LEARNER_KEEP_MISTAKES": "1000"}


def benchmark_event_bytes() -> None:
    print_header("Redis bytes", "Pending event", "Finished event's id", "Prediction log entry")
    with Harness() as harness, harness.run_worker():
        for feature_count in (5, 30):
            workload = Workload(BLOCK_SIZE, feature_count)
            harness.reset_streams(workload.spec)
            byte_counts = []
            for field in (b'"x":', b'"y":'):
                harness.time_sending(prefix_ids([line for line in workload.json_lines if field in line], 0))
                byte_counts.append(harness.get_redis_bytes(Table.RECORD_PAGES, Table.TIMERS))
            byte_counts.append(harness.get_redis_bytes("predictions"))
            print_row(f"{feature_count} numbers", *(byte_count // BLOCK_SIZE for byte_count in byte_counts))


def benchmark_pending_events(event_count: int = 5_000_000) -> None:
    print_header("Pending events", "Per event", "Worker's memory", "A new worker's first prediction")
    workload = Workload(BLOCK_SIZE, feature_count=5)
    events = [line for line in workload.json_lines if b'"x":' in line]
    with Harness() as harness:
        harness.client.put_spec(STREAM, workload.spec)
        for block_indices in (range(2), range(2, event_count // BLOCK_SIZE)):
            with harness.run_worker() as pid:
                block_seconds = [harness.time_sending(prefix_ids(events, index)) for index in block_indices]
                memory_bytes = read_memory_bytes(pid)
            with harness.run_worker():
                start_time = time.perf_counter()
                harness.client.predict(STREAM, {}, timeout=30)
                takeover_seconds = time.perf_counter() - start_time
            print_row(
                f"{block_indices.stop * BLOCK_SIZE:,}",
                format_seconds(block_seconds[-1] / BLOCK_SIZE),
                format_megabytes(memory_bytes),
                format_seconds(takeover_seconds),
            )


def benchmark_idle_streams(stream_counts: tuple[int, ...] = (1, 200)) -> None:
    print_header("Idle streams", "Worker's CPU usage", "Worker's memory")
    with Harness() as harness, harness.run_worker() as pid:
        for stream_count in stream_counts:
            harness.reset_streams(Workload().spec, [f"s{index}" for index in range(stream_count)])
            time.sleep(2)
            print_row(
                stream_count, f"{measure_cpu_usage(pid, 10):.1%}", format_megabytes(read_memory_bytes(pid))
            )


def benchmark_soak(report_seconds: tuple[int, ...] = (10, 30, 100)) -> None:
    print_header("Soak with a 2 s label window and corrections: events", "Redis memory", "Worker's memory")
    workload = Workload(SOAK_EVENTS_PER_SECOND, label_delay=100)
    corrections = [
        b'{"id":"t%d","y":true,"revision":1}' % index for index in range(0, workload.event_count, 100)
    ]
    with mock.patch.dict(os.environ, SOAK_RETENTION), Harness() as harness, harness.run_worker() as pid:
        harness.reset_streams(workload.spec | {"label_window": "2s"})
        for second in range(1, max(report_seconds) + 1):
            time.sleep(
                max(0, 1 - harness.time_sending(prefix_ids(workload.json_lines + corrections, second)))
            )
            if second in report_seconds:
                metrics = harness.client.metrics(STREAM)
                assert metrics["labelled"] == second * workload.event_count
                assert metrics["corrected"] > second * len(corrections) / 2
                key_suffixes = (
                    key.decode().split(":")[-1] for key in harness.redis.keys(f"sl:{{{STREAM}}}:*")
                )
                redis_memory = f"{harness.get_redis_bytes(*key_suffixes) / 1e6:.1f} MB"
                print_row(f"{metrics['labelled']:,}", redis_memory, format_megabytes(read_memory_bytes(pid)))
