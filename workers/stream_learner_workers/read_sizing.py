"""Chooses how much of a stream's input to read at a time."""

import itertools

from stream_learner.messages.entry import InputEntry, count_entry_bytes

TARGET_BATCH_SECONDS = 0.1  # keeps both a caller's latency and the fraction of overhead low
TARGET_BATCH_BYTES = 1_500_000
LOW_PRIORITY_BATCH_BYTES = 100_000  # while other streams have callers, who wait as Redis runs each commit
# On an overloaded machine, a batch's overhead alone can exceed the target time. Smaller reads would add more.
MIN_BATCH_BYTES = 30_000
MAX_READ_ENTRIES = 4000
MAX_GROWTH_FACTOR = 16


def truncate_entries(entries: list[InputEntry], max_bytes: int) -> int:
    """Remove the entries after the one that reaches `max_bytes`, and return the size of the remainder."""
    totals = itertools.accumulate(count_entry_bytes([entry]) for entry in entries)
    del entries[next(count for count, total in enumerate(totals, 1) if total >= max_bytes) :]
    return count_entry_bytes(entries)


def compute_read_count(entry_count: int, byte_count: int, seconds: float, target_bytes: int) -> int:
    """Scale the last batch's `entry_count` to the targets, as an entry can hold one message or thousands."""
    timed_bytes = max(byte_count, 1) * TARGET_BATCH_SECONDS / max(seconds, 1e-6)
    factor = min(max(timed_bytes, MIN_BATCH_BYTES), target_bytes) / max(byte_count, 1)
    return max(1, min(int(entry_count * min(factor, MAX_GROWTH_FACTOR)), MAX_READ_ENTRIES))
