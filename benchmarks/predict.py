"""`/predict` with the default spec and the archive, compared with a hand-written FastAPI service.

python -m benchmarks.predict handbook_60_days.parquet [--history N] [--requests N] [--rounds N] [--fsync MODE]
"""

import argparse
import contextlib
import functools
import os
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
import xgboost

from benchmarks.baseline_trees import (
    BOOSTING_ROUNDS,
    HANDBOOK_PARAMETERS,
    compute_handbook_features,
    read_handbook,
)
from benchmarks.default_spec import HANDBOOK_FLAGS, encode_payment_messages
from benchmarks.harness import STREAM, Harness
from benchmarks.http_api import make_predict_request, measure_latencies
from benchmarks.measurement import ROUND_COUNT, time_interleaved
from benchmarks.payments_consumer import DAY_SECONDS
from benchmarks.reporting import print_comparison, print_comparison_header
from tests.support.programs import run_cli
from tests.support.redis_servers import find_free_port

BASELINE_NAME = "FastAPI, Redis counters and XGBoost"
BASELINE_PROCESSES = 2  # as many as the API and the worker
CALLER_COUNT = 32
HISTORY_COUNT = 200_000
REQUEST_COUNT = 1000  # of one round with one caller. A round with many callers has four times as many.


class PredictHarness(Harness):
    """Runs both services on one Redis, and gives each the first `history_count` payments."""

    def __init__(self, path: Path, history_count: int, fsync: str) -> None:
        super().__init__(fsync)
        self._path, self._history_count = path, history_count
        self._payments = pl.read_parquet(path).with_columns(pl.col("TX_DATETIME").dt.epoch("s"))
        self._remaining_rows = {
            name: self._payments[history_count:].iter_rows() for name in ("product", "baseline")
        }

    def start_services(self) -> None:
        self.enable_archive()
        self.enter_context(self.run_worker())
        self.ports = {"product": self.start_api(), "baseline": self.enter_context(self._run_baseline())}
        history = self._payments.head(self._history_count)
        lines, end_time = encode_payment_messages(history), history["TX_DATETIME"][-1]
        lines = [line for line in lines if msgspec.json.decode(line)["t"] <= end_time]
        self.time_backlog(tomllib.loads(run_cli("init", self._path, *HANDBOOK_FLAGS)), lines)
        self._write_counters(history)
        for name in self.ports:
            self.time_requests(name, 10 * CALLER_COUNT, CALLER_COUNT)

    def take_events(self, name: str, count: int) -> list[dict[str, Any]]:
        """Return the next payments that the service `name` has not seen."""
        rows = [next(self._remaining_rows[name]) for _ in range(count)]
        return [
            {"id": id, "t": t, "x": {"CUSTOMER_ID": customer, "TERMINAL_ID": terminal, "TX_AMOUNT": amount}}
            for id, t, customer, terminal, amount, _ in rows
        ]

    def time_requests(self, name: str, request_count: int, caller_count: int) -> float:
        """Return the elapsed seconds for each request: the inverse of the throughput."""
        requests = list(map(make_predict_request, self.take_events(name, request_count)))
        self.wait_until_archived()
        start_time = time.perf_counter()
        measure_latencies(self.ports[name], requests, caller_count)
        return (time.perf_counter() - start_time) / request_count

    def time_client(self, request_count: int) -> float:
        events, start_time = self.take_events("product", request_count), time.perf_counter()
        for event in events:
            self.client.predict(STREAM, **event)
        return (time.perf_counter() - start_time) / request_count

    def _write_counters(self, history: pl.DataFrame) -> None:
        pipeline, day = self.redis.pipeline(transaction=False), pl.col("TX_DATETIME") // DAY_SECONDS
        for prefix, column in (("customer", "TX_AMOUNT"), ("terminal", "TX_FRAUD")):
            totals = history.group_by(f"{prefix.upper()}_ID", day).agg(pl.len(), pl.sum(column))
            for key, day_number, count, total in totals.iter_rows():
                pipeline.hset(f"{prefix}:{key}", mapping={f"n{day_number}": count, f"s{day_number}": total})
        pipeline.execute()

    @contextlib.contextmanager
    def _run_baseline(self) -> Iterator[int]:
        history = read_handbook(self._path).head(self._history_count)
        matrix = xgboost.QuantileDMatrix(compute_handbook_features(history), history["TX_FRAUD"].to_numpy())
        model_path, port = self.directory / "baseline.ubj", find_free_port()
        xgboost.train(HANDBOOK_PARAMETERS, matrix, BOOSTING_ROUNDS).save_model(model_path)
        command = [sys.executable, "-m", "uvicorn", "--factory", "benchmarks.baseline_service:create_app"]
        command += [f"--port={port}", f"--workers={BASELINE_PROCESSES}", "--no-access-log"]
        settings = {"BASELINE_REDIS_URL": self.redis_url, "BASELINE_MODEL_PATH": str(model_path)}
        with subprocess.Popen(command, env=os.environ | settings, stderr=subprocess.PIPE) as process:
            try:
                assert process.stderr
                ready_lines = (line for line in process.stderr if b"startup complete" in line)
                for _ in range(BASELINE_PROCESSES):
                    next(ready_lines)
                yield port
            finally:
                process.terminate()
                process.communicate()


def benchmark_predict(
    path: Path,
    history_count: int = HISTORY_COUNT,
    request_count: int = REQUEST_COUNT,
    round_count: int = ROUND_COUNT,
    fsync: str = "everysec",
) -> None:
    with PredictHarness(path, history_count, fsync) as harness:
        harness.start_services()
        timers = [
            functools.partial(harness.time_requests, name, count, caller_count)
            for count, caller_count in ((4 * request_count, CALLER_COUNT), (request_count, 1))
            for name in harness.ports
        ]
        timers.append(functools.partial(harness.time_client, request_count))
        seconds = time_interleaved(*timers, round_count=round_count)
    print_comparison(f"`POST /predict`, {CALLER_COUNT} callers, per request", BASELINE_NAME, *seconds[:2])
    print_comparison("`POST /predict`, one caller, mean", BASELINE_NAME, *seconds[2:4])
    print_comparison("`Client.predict`, one caller, mean", BASELINE_NAME, seconds[4], seconds[3])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--history", type=int, default=HISTORY_COUNT)
    parser.add_argument("--requests", type=int, default=REQUEST_COUNT)
    parser.add_argument("--rounds", type=int, default=ROUND_COUNT)
    parser.add_argument("--fsync", default="everysec", choices=["everysec", "always"])
    arguments = parser.parse_args()
    print_comparison_header()
    benchmark_predict(*vars(arguments).values())
