"""Counts the distinct values of a key in a fixed-size state. Each value is weighted by its latest event.

The state has two tables of (time, hash): the most recent values, and a sample of the values evicted from
those. An event adds its own weight to the counts, and subtracts that of its value's previous event. This is
exact until the sample overflows. From then on, the sample holds the values whose hash is below a limit, as in
a k-minimum-values sketch. A repeat can then be missed, so the sketch's estimate caps each count.
"""

import numpy as np

from stream_learner.features.aggregates.blocks import DISTINCT_CODE, BlockType, compute_decay
from stream_learner.jit import inline_function

TABLE_SIZE = 32
HASH_BITS = 25  # an entry is an int64: the time in seconds, then a non-zero hash. 0 is an empty entry
MAX_HASH = 2**HASH_BITS - 1
# The state's columns. The counts are decayed to `_LAST_TIME`, and the two tables follow them.
_LAST_TIME, _EXCLUDED_HASH_COUNT, _COUNTS = range(3)


def _list_features(column: str, half_lives: list[str]) -> list[str]:
    return [*(f"{column}_distinct_{name}" for name in half_lives), f"{column}_is_new"]


@inline_function
def count_value(
    state: np.ndarray,
    words: np.ndarray,
    time_ms: int,
    value_hash: int,
    half_lives_ms: np.ndarray,
    output: np.ndarray,
) -> None:
    """`words` is `state` viewed as int64. `value_hash` is from 1 to MAX_HASH, or 0 for a missing value."""
    time, entries = time_ms // 1000, words[_COUNTS + len(half_lives_ms) :]
    if not entries[0]:
        state[_LAST_TIME] = time
    elapsed, previous_time = time - state[_LAST_TIME], np.nan
    if value_hash:
        previous_time = _record_value(state, entries, time, value_hash)
        state[_LAST_TIME] = max(time, state[_LAST_TIME])
        output[len(half_lives_ms)] = np.isnan(previous_time)
    for period in range(len(half_lives_ms)):
        half_life = half_lives_ms[period] / 1000
        decay, count = compute_decay(abs(elapsed), half_life), state[_COUNTS + period]
        output[period] = count * decay
        if value_hash:
            count = count * decay + 1 if elapsed >= 0 else count + decay
            if not np.isnan(previous_time):
                count -= compute_decay(state[_LAST_TIME] - min(previous_time, time), half_life)
            if state[_EXCLUDED_HASH_COUNT]:
                count = min(count, _estimate_count(state, entries, half_life))
            state[_COUNTS + period] = count


@inline_function
def _estimate_count(state: np.ndarray, entries: np.ndarray, half_life: float) -> float:
    """Estimate the count from the tables, with a margin of one sampled value."""
    sampling_rate = 1 - state[_EXCLUDED_HASH_COUNT] / (MAX_HASH + 1)
    count = 1 / sampling_rate
    for index in range(2 * TABLE_SIZE):
        if entries[index]:
            weight = compute_decay(state[_LAST_TIME] - (entries[index] >> HASH_BITS), half_life)
            count += weight if index < TABLE_SIZE else weight / sampling_rate
    return float(count)


@inline_function
def _record_value(state: np.ndarray, entries: np.ndarray, time: int, value_hash: int) -> float:
    """Return the time of the value's previous event, or NaN if neither table has the value."""
    entry, oldest_index, previous_time = time << HASH_BITS | value_hash, 0, np.nan
    for index in range(TABLE_SIZE):
        stored = entries[index]
        if not stored or stored & MAX_HASH == value_hash:
            entries[index] = max(stored, entry) if stored else entry
            return float(stored >> HASH_BITS) if stored else np.nan
        if stored < entries[oldest_index]:
            oldest_index = index
    for index in range(TABLE_SIZE, 2 * TABLE_SIZE):
        if entries[index] & MAX_HASH == value_hash:
            previous_time = float(entries[index] >> HASH_BITS)
            entry, entries[index] = max(entries[index], entry), 0
    if entry > entries[oldest_index]:
        entry, entries[oldest_index] = entries[oldest_index], entry
    _add_to_sample(state, entries, entry)
    return previous_time


@inline_function
def _add_to_sample(state: np.ndarray, entries: np.ndarray, entry: int) -> None:
    """If the sample is full, drop the entry with the largest hash, and exclude such hashes from now on."""
    if entry & MAX_HASH > MAX_HASH - state[_EXCLUDED_HASH_COUNT]:
        return
    for index in range(TABLE_SIZE, 2 * TABLE_SIZE):
        if not entries[index]:
            entries[index] = entry
            return
    for index in range(TABLE_SIZE, 2 * TABLE_SIZE):
        if entries[index] & MAX_HASH > entry & MAX_HASH:
            entry, entries[index] = entries[index], entry
    state[_EXCLUDED_HASH_COUNT] = MAX_HASH - (entry & MAX_HASH) + 1


DISTINCT_VALUES = BlockType(
    DISTINCT_CODE, _list_features, lambda half_life_count: _COUNTS + half_life_count + 2 * TABLE_SIZE
)
