"""`/predict` after an idle period, while the worker settles every event that was pending.

python -m benchmarks.timer_drain
"""

import itertools
import os
import statistics
import time
import tomllib

import numpy as np
import polars as pl

from benchmarks.harness import STREAM, Harness
from benchmarks.http_api import make_predict_request, measure_latencies
from benchmarks.reporting import format_seconds, print_header, print_row
from tests.support.programs import run_cli

EVENT_COUNT, DAY = 200_000, 86_400
OTHER_STREAM = "other"
INIT_FLAGS = ["--id=id", "--time=t", "--label=y", "--unlabelled=negative", "--settle=30d"]
FEATURES = {"card_id": "c1", "terminal_id": "t1", "amount": 50.0}


def simulate_payments() -> pl.DataFrame:
    """Return 20 days of payments that ended 31 days ago."""
    rng, end_time = np.random.default_rng(0), int(time.time()) - 31 * DAY
    amounts = rng.lognormal(3.5, 0.8, EVENT_COUNT).round(2)
    return pl.DataFrame(
        {
            "id": np.arange(EVENT_COUNT),
            "t": np.linspace(end_time - 20 * DAY, end_time, EVENT_COUNT).astype(np.int64),
            "card_id": [f"c{index}" for index in rng.integers(5000, size=EVENT_COUNT)],
            "terminal_id": [f"t{index}" for index in rng.integers(10_000, size=EVENT_COUNT)],
            "amount": amounts,
            "y": (amounts > 250) | (rng.random(EVENT_COUNT) < 0.003),
        }
    )


def benchmark_timer_drain() -> None:
    payments, event_ids = simulate_payments(), itertools.count(EVENT_COUNT)
    latencies: dict[str, list[float]] = {STREAM: [], OTHER_STREAM: []}

    def time_prediction(stream: str) -> float:
        event = {"id": next(event_ids), "x": FEATURES}
        return measure_latencies(port, [make_predict_request(event, stream)])[0]

    with Harness("always") as harness, harness.run_worker():
        port, sample_path = harness.start_api(), harness.directory / "sample.parquet"
        payments.head(20_000).write_parquet(sample_path)
        spec = tomllib.loads(run_cli("init", sample_path, *INIT_FLAGS)) | {"enforced": False}
        harness.reset_streams(spec, list(latencies))
        harness.client.send(STREAM, payments.with_columns(y=pl.when("y").then(True)))
        harness.wait_until_drained()
        time_prediction(OTHER_STREAM)
        start_time = settle_start_time = time.perf_counter()
        while (labelled := harness.client.metrics(STREAM)["labelled"]) < EVENT_COUNT:
            if not labelled:  # the jump of the clock is not confirmed yet
                settle_start_time = time.perf_counter()
                for samples in latencies.values():
                    del samples[1:]
            for stream, samples in latencies.items():
                time.sleep(0.01)
                samples.append(time_prediction(stream))
        end_time = time.perf_counter()
    print_header(f"`/predict` while {EVENT_COUNT:,} events settle", "Requests", "Median", "p99", "Maximum")
    for name, samples in zip(("on that stream", "on another stream"), latencies.values(), strict=True):
        summary = statistics.median(samples), np.quantile(samples, 0.99), max(samples)
        print_row(name, len(samples), *map(format_seconds, summary))
    settle_text, wait_text = map(
        format_seconds, (end_time - settle_start_time, settle_start_time - start_time)
    )
    print(f"\nSettling took {settle_text}, and began {wait_text} after the first request.")


if __name__ == "__main__":
    os.environ["STREAM_LEARNER_PREDICT_TIMEOUT"] = "60"  # a slow request must be measured, and not cancelled
    benchmark_timer_drain()
