"""The cost of looking for card data, and `Client.predict` during an erasure. The payments are simulated.

python -m benchmarks.privacy [--events COUNT]
"""

import argparse
import statistics
import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from benchmarks.harness import STREAM, Harness
from benchmarks.reporting import format_seconds, print_header, print_row
from stream_learner.features.conversion import convert_frame
from stream_learner.privacy.masking import CardMasker

FRAME_ROWS, CARD_COUNT = 50_000, 50_000
SPEC = {
    "unlabelled": "drop",
    "profiles": [{"name": "card", "by": ["card_id"]}],
    "learners": [{"name": "vote", "kind": "weighted_majority", "rules": ["amount > 500", "False"]}],
}


def simulate_payments(start: int) -> pl.DataFrame:
    rng = np.random.default_rng(start)
    return pl.DataFrame(
        {
            "id": np.arange(start, start + FRAME_ROWS),
            "card_id": [f"c{index}" for index in rng.integers(CARD_COUNT, size=FRAME_ROWS)],
            "terminal_id": [f"t{index}" for index in rng.integers(10_000, size=FRAME_ROWS)],
            "amount": rng.lognormal(3.5, 0.8, FRAME_ROWS).round(2),
        }
    )


def benchmark_masking() -> None:
    payments, masker = simulate_payments(0).drop("id"), CardMasker(lambda: b"key")
    frames = {
        "a card, a terminal and an amount": payments,
        "with an email address": payments.with_columns(email=pl.col("card_id") + ".person@example.com"),
        "30 numbers": pl.DataFrame(np.random.default_rng(0).normal(size=(FRAME_ROWS, 30))),
        "with a card number and a CVV": payments.with_columns(
            pan=pl.lit("4111111111111111"), cvv=pl.lit("737")
        ),
    }
    print_header("CPU time of masking", "One event", f"Each of {FRAME_ROWS:,} rows")
    for name, frame in frames.items():
        seconds = []
        for rows, repeat_count in [(convert_frame(frame.head(1)), 2000), (convert_frame(frame), 1)]:
            timer = timeit.Timer(lambda rows=rows: masker.mask_rows(rows), timer=time.process_time)
            seconds.append(min(timer.repeat(5, repeat_count)) / repeat_count / len(rows))
        print_row(name, *(f"{value * 1e6:.2f} µs" for value in seconds))


def benchmark_erasure(event_count: int) -> None:
    def time_prediction() -> float:
        time.sleep(0.01)
        start_time = time.perf_counter()
        harness.client.predict(STREAM, {"card_id": "c1", "amount": 50.0}, timeout=60)
        return time.perf_counter() - start_time

    with Harness("always") as harness, harness.run_worker(), ThreadPoolExecutor(1) as executor:
        harness.reset_streams(SPEC)
        for start in range(0, event_count, FRAME_ROWS):
            harness.client.send(STREAM, simulate_payments(start))
            harness.wait_until_drained()
        latencies = {"before": [time_prediction() for _ in range(200)], "during": []}
        start_time = time.perf_counter()
        erasure = executor.submit(harness.client.erase_value, STREAM, "card_id", "c7", timeout=3600)
        while not erasure.done():
            latencies["during"].append(time_prediction())
        duration = format_seconds(time.perf_counter() - start_time)
    print_header(f"`predict` and an erasure, with {event_count:,} pending events", "Median", "p99", "Maximum")
    for name, samples in latencies.items():
        summary = statistics.median(samples), np.quantile(samples, 0.99), max(samples)
        print_row(name, *map(format_seconds, summary))
    print(f"\nErasing {erasure.result()['erased']} events took {duration}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000, help="the number of pending events")
    event_count = parser.parse_args().events
    benchmark_masking()
    benchmark_erasure(event_count)
