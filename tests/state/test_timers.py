"""The timer queue returns each timer once and in order, however its appends and reads are interleaved."""

import itertools
import random

import numpy as np
import pytest

from stream_learner.state.change_set import ChangeSet
from stream_learner.state.join_state import TimerOffsets
from stream_learner.state.local_store import LocalStore
from stream_learner.state.store import Table
from stream_learner.state.timers import FULL_CHUNK_TIMERS, NEVER, TimerQueue


@pytest.mark.parametrize("seed", range(5))
def test_queue_matches_a_list(seed):
    rng, store, offsets = random.Random(seed), LocalStore(), TimerOffsets()
    queue, timers, settled_count, expired_count = TimerQueue(store, offsets), [], 0, 0
    times = itertools.accumulate((rng.choice([0, 1, 10**9]) for _ in itertools.count()), initial=-(10**12))

    def read_timers(reader, start, max_count):
        due = reader.peek_timers(NEVER, max_count, 0, offsets.chunk_count)
        assert list(zip(due.ids, due.start_times.tolist(), strict=False)) == timers[start:][:max_count]
        return len(due.ids), reader.skip_timers(len(due.ids))

    for _ in range(400):
        change_set = ChangeSet()
        settled_count += read_timers(queue.settle, settled_count, rng.choice([0, 1, 2, 100]))[0]
        max_count = min(rng.choice([0, 1, 2, 100]), settled_count - expired_count)
        count, change_set.deletes[Table.TIMERS] = read_timers(queue.expiry, expired_count, max_count)
        expired_count += count
        ids = [f"t{len(timers) + index}" for index in range(rng.choice([1, 1, 1, 3, 70]))]
        start_times = [next(times) for _ in ids]
        timers += zip(ids, start_times, strict=True)
        change_set.writes[Table.TIMERS] = queue.append_timers(ids, np.array(start_times))
        store.commit(change_set)
        if rng.random() < 0.05:
            queue = TimerQueue(store, offsets)
    assert expired_count > 1000


def test_single_timers_share_chunks():
    queue, chunks = TimerQueue(LocalStore(), TimerOffsets()), {}
    for index in range(10 * FULL_CHUNK_TIMERS):
        chunks |= queue.append_timers([f"t{index}"], np.array([1_800_000_000_000 + 100 * index]))
    assert len(chunks) == 10
    assert sum(map(len, chunks.values())) < 4 * 10 * FULL_CHUNK_TIMERS
