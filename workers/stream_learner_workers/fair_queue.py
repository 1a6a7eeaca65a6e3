"""Grants time slices for heavy work. Many computing threads would starve light streams and lease renewal."""

import heapq
import itertools
import time

TARGET_CONCURRENCY = 2  # one task computes while the other waits for Redis
OVERRUN_SECONDS = 0.25  # a longer slice continues, but no longer counts towards TARGET_CONCURRENCY
MAX_CONCURRENCY = 8


class FairQueue[Item]:
    """The item that has used the least time runs next. Idle time earns no credit. Not thread-safe."""

    def __init__(self) -> None:
        self._used_seconds: dict[Item, float] = {}
        self._start_times: dict[Item, float] = {}  # of the running slices
        self._heap: list[tuple[float, int, Item]] = []
        self._sequence_numbers = itertools.count()
        self._virtual_time = 0.0  # the used seconds of the item that started last

    def try_start_slice(self, item: Item) -> bool:
        """Start a slice now, unless there is no capacity or a waiting item has priority."""
        self.end_slice(item)
        used_seconds = self._get_used_seconds(item)
        if not self._has_capacity() or (self._heap and self._heap[0][0] <= used_seconds):
            return False
        self._start_slice(item, used_seconds)
        return True

    def enqueue(self, item: Item) -> None:
        heapq.heappush(self._heap, (self._get_used_seconds(item), next(self._sequence_numbers), item))

    def start_next_slice(self) -> Item | None:
        """Start and return the first waiting item, if there is capacity."""
        if not (self._heap and self._has_capacity()):
            return None
        used_seconds, _, item = heapq.heappop(self._heap)
        self._start_slice(item, used_seconds)
        return item

    def end_slice(self, item: Item) -> None:
        if (start_time := self._start_times.pop(item, None)) is not None:
            self._used_seconds[item] += time.monotonic() - start_time

    def discard_usage(self, item: Item) -> None:
        self._used_seconds.pop(item, None)

    def _get_used_seconds(self, item: Item) -> float:
        return max(self._used_seconds.get(item, 0), self._virtual_time)

    def _start_slice(self, item: Item, used_seconds: float) -> None:
        self._used_seconds[item] = self._virtual_time = used_seconds
        self._start_times[item] = time.monotonic()

    def _has_capacity(self) -> bool:
        cutoff = time.monotonic() - OVERRUN_SECONDS
        recent_count = sum(start_time > cutoff for start_time in self._start_times.values())
        return recent_count < TARGET_CONCURRENCY and len(self._start_times) < MAX_CONCURRENCY
