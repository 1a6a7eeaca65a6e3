"""Items that arrive during a batch form the next one, and a slow key delays no other."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

from stream_learner.client.batch_queue import MAX_BATCH_ITEMS, BatchQueue


def test_waiting_items_are_batched_in_order():
    def handle_batch(items):
        batches.put(items)
        if items == ["first"]:
            assert is_released.wait(60)

    batches, is_released = queue.SimpleQueue(), threading.Event()
    with ThreadPoolExecutor(2) as executor:
        batch_queue = BatchQueue(executor, handle_batch)
        batch_queue.add_item("slow", "first")
        assert batches.get(timeout=60) == ["first"]
        for item in range(MAX_BATCH_ITEMS + 1):
            batch_queue.add_item("slow", item)
        batch_queue.add_item("fast", "other")
        assert batches.get(timeout=60) == ["other"]
        is_released.set()
    assert [batches.get_nowait(), batches.get_nowait()] == [list(range(MAX_BATCH_ITEMS)), [MAX_BATCH_ITEMS]]
