"""The speed of the default spec: on a small file, on a million events, and on the Handbook's payments."""

import os
import sys
import tempfile
import tomllib
from pathlib import Path
from unittest import mock

import msgspec
import polars as pl

from benchmarks.harness import STREAM, Harness
from benchmarks.http_api import REQUEST_COUNT, ServiceHarness, make_predict_request, measure_latencies
from benchmarks.measurement import ROUND_COUNT, make_process_timer, time_interleaved
from benchmarks.payments_consumer import consume_payments
from benchmarks.reporting import print_comparison
from benchmarks.worker import BASELINE_NAME, time_baseline
from benchmarks.workload import Workload
from tests.support.programs import CLI_COMMAND, run_cli

HANDBOOK_FLAGS = ["--label=TX_FRAUD", "--time=TX_DATETIME", "--id=TRANSACTION_ID"]
LABEL_DELAY_SECONDS = 7 * 86_400
_BASELINE_SCRIPT = """
import sys
from benchmarks.baseline_trees import predict_with_weekly_refits, read_handbook
predict_with_weekly_refits(read_handbook(sys.argv[1]))
"""


def benchmark_first_replay() -> None:
    """Time a replay with an empty compilation cache, as after installation."""
    with tempfile.TemporaryDirectory() as directory, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=directory):
        Workload(event_count=2000, feature_count=5).write_csv(path := Path(directory, "small.csv"))
        time_replay = make_process_timer(*CLI_COMMAND, "replay", path, "--label=Class")
        print_comparison("first `replay` of a small file", "second `replay`", time_replay(), time_replay())


def benchmark_million_events(event_count: int = 1_000_000) -> None:
    workload = Workload(event_count)
    with Harness() as harness, harness.run_worker():
        measured_seconds = harness.time_backlog(workload.infer_default_spec(), workload.json_lines)
        baseline_seconds = time_baseline(harness, workload.json_lines)
    name = f"worker, default spec, {event_count:,} events in JSON blocks"
    print_comparison(name, BASELINE_NAME, measured_seconds / event_count, baseline_seconds / event_count)


def benchmark_handbook_replay(path: Path) -> None:
    seconds = time_interleaved(
        make_process_timer(*CLI_COMMAND, "replay", path, *HANDBOOK_FLAGS, "--delay=7d"),
        make_process_timer(sys.executable, "-c", _BASELINE_SCRIPT, path),
        round_count=3,
    )
    print_comparison(
        "`replay` of the Handbook's payments", "its features in pandas, and weekly trees", *seconds
    )


def benchmark_handbook_service(path: Path) -> None:
    spec = tomllib.loads(run_cli("init", path, *HANDBOOK_FLAGS))
    payments = pl.read_parquet(path).with_columns(pl.col("TX_DATETIME").dt.epoch("s"))
    lines = encode_payment_messages(payments)
    with ServiceHarness(Workload()) as harness:
        baseline_seconds = time_baseline(harness, lines, consume_payments) / len(payments)
        measured_seconds = harness.time_backlog(spec, lines) / len(payments)
        assert harness.client.metrics(STREAM)["labelled"] == len(payments)
        baseline_name = "a consumer with its features in Redis, and XGBoost"
        print_comparison("worker, the Handbook's payments", baseline_name, measured_seconds, baseline_seconds)

        event_lines = [line for line in lines if b'"x":' in line]
        events = map(msgspec.json.decode, event_lines[: ROUND_COUNT * REQUEST_COUNT])
        requests = [make_predict_request(event | {"id": f"live-{event['id']}"}) for event in events]
        harness.compare_with_probe(
            "`POST /predict` on that stream, median",
            lambda: measure_latencies(harness.port, [requests.pop() for _ in range(REQUEST_COUNT)]),
        )


def encode_payment_messages(payments: pl.DataFrame) -> list[bytes]:
    messages = []
    for event_id, event_time, customer_id, terminal_id, amount, is_fraud in payments.iter_rows():
        x = {"CUSTOMER_ID": customer_id, "TERMINAL_ID": terminal_id, "TX_AMOUNT": amount}
        messages.append({"id": event_id, "t": event_time, "x": x})
        messages.append({"id": event_id, "t": event_time + LABEL_DELAY_SECONDS, "y": bool(is_fraud)})
    return list(map(msgspec.json.encode, sorted(messages, key=lambda message: message["t"])))
