"""The cost of profiles: the bytes of one key, and the speed with many keys or one hot key. Needs Linux.

python -m benchmarks.profiles [KEY_COUNT]
"""

import sys
from collections.abc import Iterable

from benchmarks.harness import STREAM, Harness
from benchmarks.measurement import read_memory_bytes
from benchmarks.reporting import format_megabytes, format_seconds, print_header, print_row
from stream_learner.state.store import Table

BLOCK_SIZE = 100_000  # events
# Events expire after a second and keys do not, so only the profiles grow.
SPEC = {
    "unlabelled": "drop",
    "label_window": "1s",
    "profiles": [{"name": "card", "by": ["card_id"], "numbers": ["amount"]}],
    "learners": [{"name": "rules", "kind": "weighted_majority", "rules": ["False", "card.count_1h > 5"]}],
}
_EVENT_TEMPLATE = b'{"id":"e%d","t":%.3f,"x":{"card_id":"%016d","amount":%d.5}%s}'


class PaymentSender:
    """Sends simulated payments, whose times are a millisecond apart."""

    def __init__(self, harness: Harness) -> None:
        self._harness, self._sent_count = harness, 0

    def time_payments(self, card_ids: Iterable[int], label_field: bytes = b',"y":false') -> float:
        """Send a payment for each of `card_ids`, and return the seconds for each payment."""
        lines = [
            _EVENT_TEMPLATE % (index, index / 1000, card_id, index % 97, label_field)
            for index, card_id in enumerate(card_ids, self._sent_count)
        ]
        self._sent_count += len(lines)
        return self._harness.time_sending(lines) / len(lines)


def benchmark_key_bytes(key_count: int = 10_000) -> None:
    print_header("A key of 16 digits, one number, four half-lives", "Redis bytes")
    with Harness() as harness, harness.run_worker():
        for name, label_field, events_per_key in [
            ("one event, no label", b"", 1),
            ("one event, labelled negative", b',"y":false', 1),
            ("ten positives, the largest state", b',"y":true', 10),
        ]:
            harness.reset_streams(SPEC)
            PaymentSender(harness).time_payments([*range(key_count)] * events_per_key, label_field)
            print_row(name, harness.get_redis_bytes(Table.PROFILES, Table.PROFILE_EXPIRIES) // key_count)


def benchmark_key_count(key_count: int = 5_000_000) -> None:
    print_header(
        "Keys", "Per event, new keys", "Per event, one key", "Worker's memory", "A new worker's first event"
    )
    with Harness() as harness:
        harness.client.put_spec(STREAM, SPEC)
        sender = PaymentSender(harness)
        for starts in (range(0, 2 * BLOCK_SIZE, BLOCK_SIZE), range(2 * BLOCK_SIZE, key_count, BLOCK_SIZE)):
            with harness.run_worker() as pid:
                new_key_seconds = [sender.time_payments(range(start, start + BLOCK_SIZE)) for start in starts]
                hot_key_seconds, memory_bytes = sender.time_payments([0] * BLOCK_SIZE), read_memory_bytes(pid)
            with harness.run_worker():
                takeover_seconds = sender.time_payments([0])
            print_row(
                f"{starts[-1] + BLOCK_SIZE:,}",
                format_seconds(new_key_seconds[-1]),
                format_seconds(hot_key_seconds),
                format_megabytes(memory_bytes),
                format_seconds(takeover_seconds),
            )


if __name__ == "__main__":
    benchmark_key_bytes()
    benchmark_key_count(*map(int, sys.argv[1:]))
