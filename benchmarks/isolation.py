"""How other streams on the same worker affect a stream. Needs Linux.

python -m benchmarks.isolation [latency] [memory] [streams]
"""

import itertools
import os
import resource
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import STREAM, Harness
from benchmarks.http_api import make_predict_request, measure_latencies
from benchmarks.measurement import measure_cpu_usage, read_memory_bytes
from benchmarks.reporting import format_megabytes, format_seconds, print_header, print_row
from benchmarks.workload import Workload, prefix_ids
from stream_learner.features.rows import FeatureRows
from stream_learner.messages.batch import MessageBatch, serialize_batch
from stream_learner.messages.entry import MAX_COLUMNS_BYTES, MAX_ENTRY_BYTES
from stream_learner.messages.message import NO_LABEL, NO_TIME
from stream_learner.redis_store.keys import StreamKeys
from stream_learner.spec.limits import MAX_EXPERTS, MAX_MODELS

WORKLOAD = Workload(event_count=20_000, label_delay=100)
DURATION_SECONDS = 20  # long enough for several snapshots of the largest learners
LATENCY_HEADINGS = ("Median", "99th percentile", "Maximum")
_event_ids = itertools.count()


def benchmark_latency() -> None:
    print_header("`/predict` on an idle stream, with other load", *LATENCY_HEADINGS, "Other streams' events")
    backlog = _repeat_workload(25)
    pools = [{"kind": "fixed_share", "conjunctions": 2}] * (MAX_EXPERTS // 1_000_000)
    scenarios = {  # the other streams' specs, and the messages in each of their entries
        "none": ([], 1),
        "a backlog in blocks of 1,000": ([WORKLOAD.spec], 1000),
        "a backlog of single messages": ([WORKLOAD.spec], 1),
        "a backlog under the default spec": ([WORKLOAD.infer_default_spec()], 1000),
        "two forests of 300 trees": ([_make_forest_spec(300)] * 2, 1000),
        f"a forest of {MAX_MODELS:,} trees": ([_make_forest_spec(MAX_MODELS)], 1000),
        f"{len(pools)} pools of 900,000 experts or more": ([WORKLOAD.make_fine_grid_spec(*pools)], 1000),
    }
    with Harness() as harness, harness.run_worker():
        port = harness.start_api()
        for name, (specs, messages_per_entry) in scenarios.items():
            busy_streams = [f"busy{index}" for index in range(len(specs))]
            harness.reset_streams(WORKLOAD.spec)
            _time_prediction(port, STREAM)
            for stream in busy_streams:
                harness.add_entries(StreamKeys(stream).input, backlog, messages_per_entry)
            for stream, spec in zip(busy_streams, specs, strict=True):
                harness.client.put_spec(stream, spec)
            latency_cells = _summarize_latencies(harness, port, [STREAM], busy_streams)
            busy_metrics = [harness.client.metrics(stream) for stream in busy_streams]
            assert not any("error" in metrics for metrics in busy_metrics), busy_metrics
            print_row(name, *latency_cells, f"{sum(metrics['events'] for metrics in busy_metrics):,}")


def benchmark_entry_memory() -> None:
    print_header("Largest entry", "Size", "Worker's peak memory above idle", "Messages processed")
    json_lines = b"\n".join(_repeat_workload(8))[: MAX_ENTRY_BYTES - 2].rpartition(b"\n")[0]
    entries = {
        "events and labels": ("data", json_lines),
        "the same as an array": ("data", b"[" + json_lines.replace(b"\n", b",") + b"]"),
        "lines of `1`": ("data", b"1\n" * (MAX_ENTRY_BYTES // 2)),
        "an array of `1`": ("data", b"[" + b"1," * (MAX_ENTRY_BYTES // 2 - 2) + b"1]"),
        "one line of empty lists": ("data", b'{"x":[' + b"[]," * (MAX_ENTRY_BYTES // 3 - 9) + b"[]]}"),
        "binary columns of tiny events": ("columns", _make_largest_binary_entry()),
    }
    for name, (field, payload) in entries.items():
        with Harness() as harness, harness.run_worker() as pid:
            harness.reset_streams(WORKLOAD.spec)
            idle_bytes, deadline = read_memory_bytes(pid), time.monotonic() + DURATION_SECONDS
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
            resource.prlimit(pid, resource.RLIMIT_DATA, (read_memory_bytes(pid, "VmData") + 10**9,) * 2)
            harness.redis.xadd(StreamKeys(STREAM).input, {field: payload})
            while (metrics := harness.client.metrics(STREAM))["backlog"] and time.monotonic() < deadline:
                time.sleep(0.1)
            assert "error" not in metrics, metrics["error"]
            message_count = metrics["events"] + metrics["labelled"] + metrics["rejected"]
            extra_bytes = read_memory_bytes(pid, "VmHWM") - idle_bytes
            print_row(
                name, format_megabytes(len(payload)), format_megabytes(extra_bytes), f"{message_count:,}"
            )


def benchmark_stream_count(stream_count: int = 2000) -> None:
    print_header("`/predict` on many streams", "Open files", "Threads", "Idle CPU usage", *LATENCY_HEADINGS)
    streams = [f"s{index}" for index in range(stream_count)]
    with Harness() as harness, harness.run_worker() as pid:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (1024, 1024))
        port = harness.start_api()
        harness.reset_streams(Workload(expert_count=10).spec, streams)
        time.sleep(3)
        idle_cpu_usage = measure_cpu_usage(pid, DURATION_SECONDS)
        latency_cells = _summarize_latencies(harness, port, streams)
        file_count, thread_count = (
            len(list(Path(f"/proc/{pid}/{name}").iterdir())) for name in ("fd", "task")
        )
        print_row(f"{stream_count:,}", file_count, thread_count, f"{idle_cpu_usage:.1%}", *latency_cells)


def _repeat_workload(copy_count: int) -> list[bytes]:
    return [*prefix_ids(WORKLOAD.json_lines, index) for index in range(copy_count)]


def _make_forest_spec(tree_count: int) -> dict[str, Any]:
    step = {"class": "forest.ARFClassifier", "params": {"n_models": tree_count}}
    return WORKLOAD.make_fine_grid_spec({"kind": "river", "steps": [step]})


def _make_largest_binary_entry() -> bytes:
    event_count = MAX_COLUMNS_BYTES // 26  # each event takes just under 26 bytes
    batch = MessageBatch(
        ids=list(map(str, range(event_count))),
        is_event=np.ones(event_count, bool),
        features=FeatureRows([], np.empty((event_count, 0)), [{"a": 1}] * event_count),
        labels=np.full(event_count, NO_LABEL),
        times=np.full(event_count, NO_TIME),
        revisions=np.zeros(event_count),
        flags=np.zeros(event_count, np.uint8),
    )
    return serialize_batch(batch)


def _time_prediction(port: int, stream: str) -> float:
    event = {"id": next(_event_ids), "x": WORKLOAD.examples[0][0]}
    return measure_latencies(port, [make_predict_request(event, stream)])[0]


def _summarize_latencies(
    harness: Harness, port: int, streams: list[str], busy_streams: Sequence[str] = ()
) -> list[str]:
    """Return the LATENCY_HEADINGS cells of one client, measured while all `busy_streams` have a backlog."""
    latencies, deadline = [], time.monotonic() + DURATION_SECONDS
    for stream in itertools.cycle(streams):
        has_backlogs = all(harness.redis.xlen(StreamKeys(name).input) for name in busy_streams)
        if time.monotonic() > deadline or not has_backlogs:
            break
        latencies.append(_time_prediction(port, stream))
        time.sleep(0.01)
    summary = statistics.median(latencies), np.quantile(latencies, 0.99), max(latencies)
    return list(map(format_seconds, summary))


if __name__ == "__main__":
    os.environ["STREAM_LEARNER_PREDICT_TIMEOUT"] = (
        "60"  # so that a slow request is measured, and not cancelled
    )
    benchmarks = {
        "latency": benchmark_latency,
        "memory": benchmark_entry_memory,
        "streams": benchmark_stream_count,
    }
    for benchmark_name in sys.argv[1:] or benchmarks:
        benchmarks[benchmark_name]()
