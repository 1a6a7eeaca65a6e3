"""Gathers the items that arrive while an earlier batch is being handled."""

import collections
import threading
from collections.abc import Callable
from concurrent.futures import Executor

MAX_BATCH_ITEMS = 64


class BatchQueue[Item]:
    """Calls `handle_batch`, which must not raise, in `executor`. The batches of one key run in order.

    An item never waits for a timer, or for a batch of another key.
    """

    def __init__(self, executor: Executor, handle_batch: Callable[[list[Item]], None]) -> None:
        self._executor, self._handle_batch, self._lock = executor, handle_batch, threading.Lock()
        self._queues: dict[str, collections.deque[Item]] = {}  # a key is present while a thread drains it

    def add_item(self, key: str, item: Item) -> None:
        with self._lock:
            if key not in self._queues:
                self._executor.submit(self._drain_queue, key)
            self._queues.setdefault(key, collections.deque()).append(item)

    def _drain_queue(self, key: str) -> None:
        while True:
            with self._lock:
                if not (queue := self._queues.get(key)):
                    self._queues.pop(key, None)
                    return
                batch = [queue.popleft() for _ in range(min(len(queue), MAX_BATCH_ITEMS))]
            self._handle_batch(batch)
