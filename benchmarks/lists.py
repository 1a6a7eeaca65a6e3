"""A large list: the time to fill, read and search it, and what it costs a worker.

python -m benchmarks.lists [--values 1000000]
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable

from benchmarks.harness import STREAM, Harness
from benchmarks.reporting import format_megabytes, format_seconds, print_header, print_row

EVENT_COUNT = 50_000
SPEC = {
    "unlabelled": "drop",
    "learners": [{"name": "vote", "kind": "weighted_majority", "rules": ["False"]}],
    "lists": ["cards"],
}
RULE = {"name": "stolen", "when": "card_id in lists.cards", "then": "block"}


def time_call(call: Callable[[], object], repeat_count: int = 1) -> str:
    """Return the median duration of `call`, as text."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start_time)
    return format_seconds(statistics.median(durations))


def benchmark_lists(value_count: int) -> None:
    values, event_ids = [f"card-{number:012}" for number in range(value_count)], itertools.count()

    def time_event() -> str:
        """Return the worker's time for one event. One event in a hundred has a listed card."""
        cards = (values[0] if index % 100 == 0 else f"other-{index}" for index in range(EVENT_COUNT))
        lines = [json.dumps({"id": next(event_ids), "x": {"card_id": card}}).encode() for card in cards]
        return format_seconds(harness.time_sending(lines) / EVENT_COUNT)

    with Harness() as harness, harness.run_worker():
        client = harness.client
        harness.reset_streams(SPEC)
        time_event()
        print_header(f"A list of {value_count:,} values", "Result")
        print_row("add all values", time_call(lambda: client.update_list(STREAM, "cards", values, ttl="30d")))
        print_row("Redis memory", format_megabytes(harness.get_redis_bytes("lists")))
        print_row("renew one value", time_call(lambda: client.update_list(STREAM, "cards", values[:1]), 9))
        print_row("read a page", time_call(lambda: client.get_list(STREAM, "cards"), 9))
        print_row(
            "search with no match", time_call(lambda: client.get_list(STREAM, "cards", search="absent"), 3)
        )
        print_row("process an event in a backlog, with no rule", time_event())
        client.add_rule(STREAM, RULE)
        time_event()
        print_row("the same, with a rule that reads the list", time_event())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--values", type=int, default=1_000_000)
    benchmark_lists(parser.parse_args().values)
