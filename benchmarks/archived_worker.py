"""The worker on a long and a short stream, and `feed`, all with the archive.

python -m benchmarks.archived_worker [--long N] [--short N] [--feed N] [--rounds N]
"""

import argparse

from benchmarks.http_api import ServiceHarness
from benchmarks.measurement import time_interleaved
from benchmarks.reporting import print_comparison, print_comparison_header
from benchmarks.worker import BASELINE_NAME, time_baseline
from benchmarks.workload import Workload


def compare_default_spec(harness: ServiceHarness, workload: Workload, round_count: int) -> None:
    spec, lines, event_count = workload.infer_default_spec(), workload.json_lines, workload.event_count
    seconds = time_interleaved(
        lambda: harness.time_backlog(spec, lines) / event_count,
        lambda: time_baseline(harness, lines) / event_count,
        round_count=round_count,
    )
    print_comparison(f"worker, default spec, {event_count:,} events", BASELINE_NAME, *seconds)


def compare_feed(harness: ServiceHarness, round_count: int) -> None:
    def time_feed() -> float:
        harness.wait_until_archived()
        return harness.time_feed()

    def time_worker() -> float:
        harness.wait_until_archived()
        return harness.time_backlog(workload.spec, entries, 1, "columns") / workload.event_count

    workload, entries = harness.workload, harness.workload.binary_entries
    seconds = time_interleaved(time_feed, time_worker, round_count=round_count)
    print_comparison("`feed`, to the last commit", "worker alone, binary columns", *seconds)


def benchmark_archived_worker(long_count: int, short_count: int, feed_count: int, round_count: int) -> None:
    with ServiceHarness(Workload(feed_count), has_archive=True) as harness:
        compare_feed(harness, round_count)
        compare_default_spec(harness, Workload(short_count, label_delay=short_count // 20), round_count)
        compare_default_spec(harness, Workload(long_count), round_count=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in {"--long": 1_000_000, "--short": 20_000, "--feed": 100_000, "--rounds": 3}.items():
        parser.add_argument(flag, type=int, default=default)
    arguments = parser.parse_args()
    print_comparison_header()
    benchmark_archived_worker(*vars(arguments).values())
