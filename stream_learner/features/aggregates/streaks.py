"""Tracks a key's latest positives and negatives in the events' arrival order, whatever the labels' order.

Only `RECENT_LABEL_COUNT` of each are stored. If a label needs more, the streak is underestimated.
"""

import numpy as np

from stream_learner.features.aggregates.state import RECENT_LABEL_COUNT, StateColumns
from stream_learner.jit import inline_function


@inline_function
def add_negative(state: StateColumns, key: int, rank: float) -> None:
    ranks = state.negative_ranks[key]
    if rank >= state.evicted_rank[key]:
        state.evicted_count[key] = state.evicted_rank[key] = state.evicted_time[key] = 0
    for index in range(RECENT_LABEL_COUNT):
        if rank > ranks[index]:
            rank, ranks[index] = ranks[index], rank


@inline_function
def remove_negative(state: StateColumns, key: int, rank: float) -> None:
    """Remove `rank`, but keep the last entry, which is an upper bound on the evicted negatives."""
    ranks, is_found = state.negative_ranks[key], False
    for index in range(RECENT_LABEL_COUNT - 1):
        is_found |= ranks[index] == rank
        if is_found:
            ranks[index] = ranks[index + 1]


@inline_function
def add_positive(state: StateColumns, key: int, rank: float, time: float) -> None:
    ranks, times = state.positive_ranks[key], state.positive_times[key]
    for index in range(RECENT_LABEL_COUNT):
        if rank > ranks[index]:
            rank, ranks[index] = ranks[index], rank
            time, times[index] = times[index], time
    if rank > state.negative_ranks[key, 0]:  # the evicted positive is part of the streak
        if not state.evicted_count[key] or rank < state.evicted_rank[key]:
            state.evicted_rank[key], state.evicted_time[key] = rank, time
        state.evicted_count[key] += 1


@inline_function
def remove_positive(state: StateColumns, key: int, rank: float) -> None:
    ranks, times, is_found = state.positive_ranks[key], state.positive_times[key], False
    for index in range(RECENT_LABEL_COUNT):
        is_found |= ranks[index] == rank
        if is_found:
            is_last = index == RECENT_LABEL_COUNT - 1
            ranks[index], times[index] = (0.0, 0.0) if is_last else (ranks[index + 1], times[index + 1])
    if not is_found and rank >= state.evicted_rank[key]:
        state.evicted_count[key] = state.evicted_rank[key] = state.evicted_time[key] = 0


@inline_function
def get_last_positive_time(state: StateColumns, key: int) -> float:
    """Return the latest event time among the stored positives, or NaN if there is none."""
    last_time = state.positive_times[key, 0] if state.positive_ranks[key, 0] else np.nan
    for index in range(1, RECENT_LABEL_COUNT):
        if not state.positive_ranks[key, index]:
            break
        last_time = max(last_time, state.positive_times[key, index])
    return float(last_time)


@inline_function
def get_streak(state: StateColumns, key: int) -> tuple[float, float]:
    """Return the number of positives since the last negative, and the time of the earliest of them."""
    length = state.evicted_count[key]
    start_time = state.evicted_time[key] if length else np.inf
    for index in range(RECENT_LABEL_COUNT):
        if state.positive_ranks[key, index] <= state.negative_ranks[key, 0]:
            break
        length, start_time = length + 1, min(start_time, state.positive_times[key, index])
    return length, start_time if length else np.nan
